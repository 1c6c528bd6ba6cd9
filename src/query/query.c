#include "query/query.h"

void query_engine_free(struct query_engine *engine)
{
    call_tree_free(&engine->tree);
    vec_free(&engine->is_selected);
    vec_free(&engine->is_present);
    vec_free(&engine->series_values);
    vec_free(&engine->node_self);
    vec_free(&engine->node_total);
}

uint64_t query_thread_key(const struct thread_def *thread)
{
    return hash_bytes(thread, offsetof(struct thread_def, name)) | 1;
}

bool query_matches_thread(const struct query *query, const struct catalog *catalog, uint32_t id)
{
    const struct thread_def *thread = catalog_thread(catalog, id);
    uint64_t tid;

    if (query->thread_key && query->thread_key != query_thread_key(thread))
        return false;
    return !query->thread || !strcmp(query->thread, catalog_string(catalog, thread->name)) ||
           (units_parse_count(query->thread, UINT32_MAX, &tid) && tid == thread->tid);
}

/* Returns, by node, whether the filter keeps it. The caller frees that. */
static bool *filter_nodes(const struct call_tree *tree, const regex_t *filter)
{
    bool *matches = memory_zeroed(tree->functions.count, sizeof *matches);
    bool *is_kept = memory_zeroed(tree->nodes.count, sizeof *is_kept);

    for (uint32_t id = 1; id < tree->functions.count; id++)
        matches[id] = regexec(filter, call_tree_function_name(tree, id), 0, NULL, 0) == 0;
    for (size_t id = 1; id < tree->nodes.count; id++)
        is_kept[id] =
            is_kept[tree->nodes.items[id].parent] || matches[tree->nodes.items[id].function];
    free(matches);
    return is_kept;
}

static void select_series(struct query_engine *engine, const struct query *query)
{
    const struct catalog *catalog = &engine->profile->catalog;
    size_t thread_count = catalog_count(catalog, TABLE_THREAD);
    bool *has_thread = memory_zeroed(thread_count, sizeof *has_thread);
    bool *has_node = query->filter ? filter_nodes(&engine->tree, query->filter) : NULL;
    enum metric_id source = metric_source(query->metric);

    for (uint32_t id = 0; id < thread_count; id++)
        has_thread[id] = query_matches_thread(query, catalog, id);
    vec_resize(&engine->is_selected, catalog_count(catalog, TABLE_SERIES));
    for (uint32_t id = 1; id < engine->is_selected.count; id++) {
        const struct series_def *series = catalog_series(catalog, id);

        engine->is_selected.items[id] =
            series->metric == source && has_thread[series->thread] &&
            (!has_node || has_node[engine->tree.node_of_stack.items[series->stack]]);
    }
    free(has_thread);
    free(has_node);
}

static void add_value(struct query_engine *engine, size_t series, int64_t value)
{
    if (engine->is_selected.items[series]) {
        engine->is_present.items[series] = true;
        engine->series_values.items[series] = cells_add(engine->series_values.items[series], value);
    }
}

static void add_cells(struct query_engine *engine, const cell_vec *cells)
{
    for (size_t i = 0; i < cells->count; i++)
        add_value(engine, cells->items[i].series, cells->items[i].value);
}

/* The peak is that of the whole target, whichever threads or stacks are then picked from it. */
static void add_peak(struct query_engine *engine, enum metric_id metric, size_t first, size_t end)
{
    const struct profile *profile = engine->profile;
    const cell_vec *highest = NULL;
    int64_t highest_sum = 0;

    for (size_t i = first; i < end; i++) {
        int64_t sum = cells_sum(&profile->slices.items[i].cells, metric, &profile->catalog);

        if (sum > highest_sum) {
            highest = &profile->slices.items[i].cells;
            highest_sum = sum;
        }
    }
    if (highest)
        add_cells(engine, highest);
}

static void weigh_series(struct query_engine *engine, const struct query *query)
{
    const struct profile *profile = engine->profile;
    const struct metric *metric = metric_get(query->metric);
    size_t first = metric->is_balance ? 0 : profile_slice_at(profile, query->range.from_ns);
    size_t end = profile_slice_at(profile, query->range.to_ns);

    engine->series_values.count = engine->is_present.count = 0;
    vec_resize(&engine->series_values, engine->is_selected.count);
    vec_resize(&engine->is_present, engine->is_selected.count);
    if (metric->is_balance)
        add_cells(engine, &profile->carried);
    if (metric->kind == KIND_PEAK) {
        add_peak(engine, query->metric, first, end);
    } else if (first == 0 && end == profile->slices.count) {
        for (size_t id = 1; id < profile->series_totals.count; id++)
            add_value(engine, id, profile->series_totals.items[id]);
    } else {
        for (size_t i = first; i < end; i++)
            add_cells(engine, &profile->slices.items[i].cells);
    }
}

static void weigh_nodes(struct query_engine *engine)
{
    const struct call_tree *tree = &engine->tree;

    engine->node_self.count = engine->node_total.count = 0;
    vec_resize(&engine->node_self, tree->nodes.count);
    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        if (!engine->series_values.items[id])
            continue;

        uint32_t stack = catalog_series(&engine->profile->catalog, id)->stack;
        int64_t *self = &engine->node_self.items[tree->node_of_stack.items[stack]];

        *self = cells_add(*self, engine->series_values.items[id]);
    }
    vec_append(&engine->node_total, engine->node_self.items, tree->nodes.count);

    int64_t *totals = engine->node_total.items;

    for (size_t id = tree->nodes.count - 1; id; id--)
        if (totals[id])
            totals[tree->nodes.items[id].parent] =
                cells_add(totals[tree->nodes.items[id].parent], totals[id]);
    engine->total = totals[0];
}

void query_run(struct query_engine *engine, const struct query *query)
{
    call_tree_update(&engine->tree, engine->profile);
    select_series(engine, query);
    weigh_series(engine, query);
    weigh_nodes(engine);
}

int64_t query_sum_selected(const struct query_engine *engine, const cell_vec *cells)
{
    int64_t sum = 0;

    for (size_t i = 0; i < cells->count; i++)
        if (cells->items[i].series < engine->is_selected.count &&
            engine->is_selected.items[cells->items[i].series])
            sum = cells_add(sum, cells->items[i].value);
    return sum;
}
