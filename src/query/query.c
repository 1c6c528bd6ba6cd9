#include "query/query.h"

#include "base/text.h"
#include "base/wait_words.h"

void query_engine_free(struct query_engine *engine)
{
    call_tree_free(&engine->tree);
    range_sums_free(&engine->sums);
    balances_free(&engine->balances);
    series_roles_free(&engine->roles);
    usage_free(&engine->usage);
    lock_names_free(&engine->locks);
    vec_free(&engine->function_weights);
    vec_free(&engine->series_flags);
    vec_free(&engine->series_values);
    vec_free(&engine->series_nodes);
    vec_free(&engine->node_self);
    vec_free(&engine->node_total);
    vec_free(&engine->node_bulk);
}

uint64_t query_thread_key(const struct catalog *catalog, const struct thread_def *thread)
{
    const char *source = catalog_string(catalog, thread->source);

    return hash_mix(hash_bytes(thread, offsetof(struct thread_def, source)),
                    hash_bytes(source, strlen(source))) |
           1;
}

static bool matches_source(const char *source, const char *wanted)
{
    const char *slash = strchr(source, '/');

    return !strcmp(text_base_name(source), wanted) || !strcmp(source, wanted) ||
           (slash && text_starts_with(source, wanted) && source + strlen(wanted) == slash);
}

bool query_matches_thread(const struct query_filter *only, const struct catalog *catalog,
                          uint32_t id)
{
    const struct thread_def *thread = catalog_thread(catalog, id);
    uint64_t tid;

    if ((only->thread_key && only->thread_key != query_thread_key(catalog, thread)) ||
        (only->source && !matches_source(catalog_string(catalog, thread->source), only->source)) ||
        (only->pid && only->pid != thread->pid))
        return false;
    return !only->thread || !strcmp(only->thread, catalog_string(catalog, thread->name)) ||
           (units_parse_count(only->thread, UINT32_MAX, &tid) && tid == thread->tid);
}

bool query_picks_threads(const struct query_filter *only)
{
    return only->thread || only->thread_key || only->pid || only->source;
}

bool query_picks_stacks(const struct query_filter *only)
{
    return only->filter || only->module || only->states || only->subject || only->object;
}

bool query_is_filtered(const struct query_filter *only)
{
    return query_picks_threads(only) || query_picks_stacks(only);
}

enum thread_state query_state_of(const struct query_engine *engine, uint32_t series)
{
    return query_role(engine, series)->state;
}

const char *query_object_name(const struct query_engine *engine, uint32_t object)
{
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t lock = lock_names_find(&engine->locks, object);

    return lock ? engine->locks.by_id.items[lock].text
                : catalog_string(catalog, catalog_object(catalog, object)->name);
}

bool query_matches_object(const struct query_engine *engine, uint32_t series)
{
    const char *wanted = engine->query.only.object;
    uint32_t lock = lock_names_of_series(&engine->locks, series);

    return !wanted || strstr(query_subject_of(engine, series), wanted) ||
           (lock && strstr(query_object_name(engine, lock), wanted));
}

/* A thread that waits for a CPU after a wake-up is no longer waiting on anything. */
const char *query_subject_of(const struct query_engine *engine, uint32_t series)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct series_def *def = query_series(engine, series);

    if (metric_get(def->metric)->has_lock)
        return query_object_name(engine, def->object);
    return query_state_of(engine, series) == STATE_RUNNABLE &&
                   engine->query.metric != METRIC_IO_TIME
               ? ""
               : catalog_string(catalog, catalog_object(catalog, def->object)->name);
}

bool query_is_vague(const char *subject)
{
    return !strcmp(subject, WAIT_WORD_FUTEX) || !strcmp(subject, WAIT_WORD_EVENTS) ||
           !strcmp(subject, WAIT_WORD_TIMER);
}

/* Returns, by node, whether it or an ancestor is one of the functions. The caller frees that. */
static bool *find_nodes_through(const struct call_tree *tree, const bool *has_function)
{
    bool *is_through = memory_zeroed(tree->nodes.count, sizeof *is_through);

    for (size_t id = 1; id < tree->nodes.count; id++)
        is_through[id] = is_through[tree->nodes.items[id].parent] ||
                         has_function[tree->nodes.items[id].function];
    return is_through;
}

static bool matches_module(const char *name, const char *wanted)
{
    return text_starts_with(name, wanted) &&
           (!name[strlen(wanted)] || strchr(".-", name[strlen(wanted)]));
}

/* Returns, by node, whether the filter and the module keep it. The caller frees that. */
static bool *filter_nodes(const struct call_tree *tree, const struct query_filter *only)
{
    AUTO_FREE bool *matches = memory_zeroed(tree->functions.count, sizeof *matches);

    for (uint32_t id = 1; id < tree->functions.count; id++)
        matches[id] =
            !only->filter || pattern_matches(only->filter, call_tree_function_name(tree, id));

    bool *is_kept = find_nodes_through(tree, matches);

    for (uint32_t id = 1; only->module && id < tree->functions.count; id++)
        matches[id] = matches_module(call_tree_module_name(tree, id), only->module);
    for (size_t id = 1; only->module && id < tree->nodes.count; id++)
        is_kept[id] &= matches[tree->nodes.items[id].function];
    return is_kept;
}

static bool matches_state(const struct query_engine *engine, uint32_t series, uint32_t thread)
{
    const struct query_filter *only = &engine->query.only;
    uint32_t bit = 1U << query_state_of(engine, series);
    const struct series_role *role = query_role(engine, series);
    bool is_idle = query_series(engine, series)->metric == METRIC_WAIT_BLAME
                       ? role->purpose == PURPOSE_WORK
                       : engine->usage.threads.items[thread].idle_states & bit;

    return (!only->states || (only->states & bit)) && (!only->hides_idle || !is_idle) &&
           (!only->subject || !strcmp(only->subject, query_subject_of(engine, series))) &&
           (!only->site_key ||
            only->site_key == call_tree_function_of(&engine->tree, role->site)->key);
}

/* Without `has_cell`, a series is present if its value isn't 0. */
static void select_series(struct query_engine *engine, const int64_t *values,
                          const uint8_t *has_cell)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct query_filter *only = &engine->query.only;
    size_t thread_count = catalog_count(catalog, TABLE_THREAD);
    AUTO_FREE bool *has_thread = memory_zeroed(thread_count, sizeof *has_thread);
    AUTO_FREE bool *has_node =
        only->filter || only->module ? filter_nodes(&engine->tree, only) : NULL;
    bool picks_states = only->states || only->subject || only->hides_idle;
    bool has_estimates = metric_get(engine->query.metric)->sampled_by;
    uint8_t metric_flags[METRIC_COUNT] = {[METRIC_CPU] = SELECTED_CPU};

    for (enum metric_id metric = 0; metric < METRIC_COUNT; metric++)
        metric_flags[metric] |=
            (metric_includes(engine->query.metric, metric) ? SELECTED : 0) |
            (metric != METRIC_CPU && !metric_get(metric)->is_of_recording ? KEPT : 0);
    engine->sampled_total = 0;
    for (uint32_t id = 0; id < thread_count; id++)
        has_thread[id] = query_matches_thread(only, catalog, id);
    vec_resize(&engine->series_flags, catalog_count(catalog, TABLE_SERIES));
    vec_resize(&engine->series_nodes, engine->series_flags.count);
    vec_resize(&engine->series_values, engine->series_flags.count);
    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);
        bool is_kept = has_thread[series->thread] &&
                       (!has_node || has_node[engine->tree.node_of_stack.items[series->stack]]);
        uint8_t flags = is_kept ? metric_flags[series->metric] : 0;

        if (has_estimates && is_kept)
            flags = (uint8_t)((flags & ~SELECTED) |
                              (query_counts(engine, id, engine->query.metric) ? SELECTED : 0));
        /* A pick of one wait says nothing about which CPU time is meant. */
        if (flags && picks_states && !matches_state(engine, id, series->thread))
            flags &= only->subject ? SELECTED_CPU : 0;

        if (flags && !query_matches_object(engine, id))
            flags = 0;

        bool is_present = (flags & SELECTED) && (has_cell ? has_cell[id] : values[id] != 0);

        engine->series_flags.items[id] = flags | (is_present ? PRESENT : 0);
        engine->series_values.items[id] = is_present ? values[id] : 0;
        if (has_estimates && series->metric != engine->query.metric)
            cells_add_to(&engine->sampled_total, engine->series_values.items[id]);
        engine->series_nodes.items[id] = engine->tree.node_of_stack.items[series->stack];
    }
}

static void treat_losses(struct query_engine *engine)
{
    i64_vec *selves = &engine->node_self;
    bool has_losses = false;

    for (size_t id = 0; id < selves->count; id++) {
        if (engine->query.keeps_gains)
            selves->items[id] = MAX(selves->items[id], 0);
        has_losses |= selves->items[id] < 0;
    }
    if (!has_losses)
        return;
    vec_reset(&engine->node_bulk, selves->count);

    int64_t *bulks = engine->node_bulk.items;

    for (size_t id = selves->count; id--;) {
        cells_add_to(&bulks[id], cells_magnitude(selves->items[id]));
        if (id)
            cells_add_to(&bulks[engine->tree.nodes.items[id].parent], bulks[id]);
    }
}

static void weigh_nodes(struct query_engine *engine)
{
    const struct call_tree *tree = &engine->tree;
    const uint32_t *folded = engine->query.folds_recursion ? tree->folded_node.items : NULL;
    int64_t all_bits = 0; /* negative if any value is */

    vec_reset(&engine->node_self, tree->nodes.count);
    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        uint32_t node = engine->series_nodes.items[id];

        if (engine->series_values.items[id]) {
            int64_t *self = &engine->node_self.items[folded ? folded[node] : node];

            cells_add_to(self, engine->series_values.items[id]);
            all_bits |= engine->series_values.items[id];
        }
    }
    engine->node_bulk.count = 0;
    if (all_bits < 0)
        treat_losses(engine);
    vec_reset(&engine->node_total, tree->nodes.count);
    vec_reset(&engine->function_weights, folded ? 0 : tree->functions.count);

    int64_t *totals = engine->node_total.items;

    for (size_t id = tree->nodes.count - 1; id; id--) {
        const struct call_node *node = &tree->nodes.items[id];
        int64_t self = engine->node_self.items[id];

        if (!self && !totals[id])
            continue;
        cells_add_to(&totals[id], self);
        cells_add_to(&totals[node->parent], totals[id]);
        if (!folded) {
            struct weight *weight = &engine->function_weights.items[node->function];

            cells_add_to(&weight->self, self);
            cells_add_to(&weight->total, node->is_first_of_function ? totals[id] : 0);
        }
    }
    engine->total = totals[0] = cells_add(totals[0], engine->node_self.items[0]);
}

void query_refold(struct query_engine *engine, bool folds_recursion)
{
    engine->query.folds_recursion = folds_recursion;
    if (folds_recursion)
        call_tree_fold(&engine->tree);
    weigh_nodes(engine);
}

void query_run(struct query_engine *engine, const struct query *query)
{
    const struct profile *profile = engine->profile;
    const struct metric *metric = metric_get(query->metric);

    engine->query = *query;
    call_tree_update(&engine->tree, profile);
    series_roles_update(&engine->roles, profile, &engine->tree);
    lock_names_update(&engine->locks, profile, &engine->tree, &engine->roles);
    range_sums_update(&engine->sums, profile, query->range);
    usage_measure(&engine->usage, profile, &engine->tree, &engine->roles, &engine->sums);
    balances_update(&engine->balances, profile, query->range.to_ns);
    engine->has_drops = profile_count_before(profile, METRIC_DROPPED, query->range.to_ns) != 0;
    if (metric->is_peak)
        select_series(engine, balances_at_peak(&engine->balances, profile, query->range), NULL);
    else if (metric->is_balance)
        select_series(engine, engine->balances.values.items, NULL);
    else
        select_series(engine, engine->sums.values.items,
                      metric->unit == UNIT_NS ? engine->sums.has_cell.items : NULL);
    query_refold(engine, query->folds_recursion);
}

void query_run_for_boxes(struct query_engine *engine, const struct query *query)
{
    query_run(engine, query);
    engine->query.keeps_gains |= engine->node_bulk.count != 0;
    if (engine->node_bulk.count)
        weigh_nodes(engine);
}

/* For any metric but the heap's growth, the two sums are the same. */
static struct heap_change sum_cells(const struct query_reader *reader, const cell_vec *cells)
{
    const byte_vec *flags = &reader->engine->series_flags;
    struct heap_change sums = {0};

    vec_for_each_value (struct cell, cell, cells) {
        if (cell.series < flags->count && (flags->items[cell.series] & reader->flag)) {
            cells_add_to(&sums.to_end_bytes, cell.value);
            cells_add_to(&sums.to_peak_bytes, cells_is_after_peak(cell) ? 0 : cell.value);
        }
    }
    return sums;
}

struct query_reader query_start_reading(const struct query_engine *engine, enum metric_id metric)
{
    const struct query_filter *only = &engine->query.only;
    struct query_reader reader = {.engine = engine,
                                  .metric = metric_get(metric),
                                  .flag = metric == engine->query.metric ? SELECTED : SELECTED_CPU,
                                  .is_whole_heap = metric_source(metric) == METRIC_GROWTH_BYTES &&
                                                   !query_is_filtered(only)};

    if (reader.metric->is_balance)
        reader.balance = sum_cells(&reader, &engine->profile->carried).to_end_bytes;
    return reader;
}

int64_t query_read_slice(struct query_reader *reader, const struct slice *slice)
{
    struct heap_change sums =
        reader->is_whole_heap ? slice->heap : sum_cells(reader, &slice->cells);
    int64_t before = reader->balance;

    if (reader->metric->is_balance)
        reader->balance = cells_add(before, sums.to_end_bytes);
    return cells_add(before, reader->metric->is_peak ? sums.to_peak_bytes : sums.to_end_bytes);
}

int64_t query_sum_kept(const struct query_engine *engine, enum metric_id metric)
{
    const i64_vec *values =
        metric_get(metric)->is_balance ? &engine->balances.values : &engine->sums.values;
    uint32_t source = metric_source(metric);
    int64_t sum = 0;

    for (uint32_t id = 1; id < engine->series_flags.count; id++)
        if ((engine->series_flags.items[id] & KEPT) && query_series(engine, id)->metric == source)
            cells_add_to(&sum, values->items[id]);
    return sum;
}

int64_t query_sum_through(const struct query_engine *engine, const bool *has_function)
{
    AUTO_FREE bool *is_through = find_nodes_through(&engine->tree, has_function);
    int64_t sum = 0;

    for (size_t id = 1; id < engine->node_self.count; id++)
        cells_add_to(&sum, is_through[id] ? engine->node_self.items[id] : 0);
    return sum;
}

struct thread_usage query_sum_usage(const struct query_engine *engine)
{
    struct thread_usage sum = {0};

    for (uint32_t id = 0; id < engine->usage.threads.count; id++)
        if (query_matches_thread(&engine->query.only, &engine->profile->catalog, id))
            usage_add(&sum, &engine->usage.threads.items[id]);
    return sum;
}

const struct slice *query_find_exit(const struct query_engine *engine)
{
    const struct profile *profile = engine->profile;
    size_t count = profile->slices.count;

    return count > 1 && profile_slice_at(profile, engine->query.range.to_ns) == count &&
                   vec_last(&profile->slices).end_ns == profile->seen_end_ns &&
                   profile->session.typed.has_exited
               ? &vec_last(&profile->slices)
               : NULL;
}

uint64_t query_alive_until_ns(const struct query_engine *engine)
{
    const struct slice *last = query_find_exit(engine);

    return last ? last->start_ns : engine->query.range.to_ns;
}
