#include "store/compact/merger.h"

#include <inttypes.h>

#include "base/map.h"
#include "store/catalog_copy.h"

enum {
    MAX_SLICES = 50000,
};

#define MAX_ORIGIN_NS (INT64_C(1) << 62)

/* For one input that is being added. */
struct addition {
    struct merger *merger;
    const struct merged_input *input;
    struct catalog_copy copy;
    u32_vec new_series;
    int64_t levels[METRIC_COUNT];
    cell_vec cells;
};

void merger_free(struct merger *merger)
{
    for (size_t i = 0; i < merger->inputs.count; i++)
        free(merger->inputs.items[i].source);
    vec_free(&merger->inputs);
    vec_free(&merger->changes);
}

static uint64_t hash_property(const struct session *session, const char *key)
{
    return hash_bytes(session_get(session, key), strlen(session_get(session, key)));
}

static char *name_source(const struct merger *merger, const char *host, const char *name)
{
    char *source = memory_format("%s%s%s", host, *host ? "/" : "", name);

    for (size_t i = 0; i < merger->inputs.count; i++) {
        if (!strcmp(merger->inputs.items[i].source, source)) {
            char *numbered = memory_format("%s#%zu", source, merger->inputs.count + 1);

            free(source);
            return numbered;
        }
    }
    return source;
}

/* That which all threads of a merged profile have, "" if they differ, or NULL if they have none. */
static const char *find_only_source(const struct catalog *catalog)
{
    uint32_t source = 0;

    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_THREAD); id++) {
        if (source && catalog_thread(catalog, id)->source != source)
            return "";
        source = catalog_thread(catalog, id)->source;
    }
    return source ? catalog_string(catalog, source) : NULL;
}

void merger_plan(struct merger *merger, const struct profile *input, const char *name)
{
    const struct session *session = &input->session;
    const char *source = find_only_source(&input->catalog);
    int64_t origin_ns = session->typed.started_ns;
    uint64_t recording = hash_mix(hash_property(session, "host"), hash_property(session, "pids"));

    vec_push(
        &merger->inputs,
        (struct merged_input){
            .source = source && *source ? memory_copy_text(source)
                                        : name_source(merger, session_get(session, "host"), name),
            .recording =
                origin_ns && (!source || *source) ? hash_mix(recording, (uint64_t)origin_ns) : 0,
            .origin_ns = MIN(origin_ns, MAX_ORIGIN_NS),
            .covered = profile_covered(input, TIME_RANGE_ALL),
            .first = merger->inputs.count});
}

static int64_t start_of(const struct merged_input *input)
{
    return input->origin_ns + (int64_t)input->covered.from_ns;
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(start_of(*(struct merged_input *const *)left),
                   start_of(*(struct merged_input *const *)right));
}

/* `earlier` is the part of the same recording that reaches furthest so far. */
static void join(struct merger *merger, struct merged_input *earlier, struct merged_input *input)
{
    input->first = earlier->first;
    input->continues = input->covered.from_ns <= earlier->covered.to_ns;
    if (!input->continues) {
        earlier->resumed_ns = input->covered.from_ns + (uint64_t)input->shift_ns;
        return;
    }
    merger->has_overlaps |= input->covered.from_ns < earlier->covered.to_ns;
    input->covered.from_ns = MIN(earlier->covered.to_ns, input->covered.to_ns);
    input->shift_ns = earlier->shift_ns;
}

/* The earliest keeps its own times. Returns the time that they cover together. */
static struct time_range lay_out(struct merger *merger, struct merged_input **order)
{
    const int64_t tick_ns = TICK_NS;
    struct time_range all = order[0]->covered;
    int64_t zero_ns = order[0]->origin_ns; /* of the merged times, on the wall clock */
    struct map furthest = {0};

    for (size_t i = 0; i < merger->inputs.count; i++) {
        struct merged_input *input = order[i];
        struct merged_input *earlier = map_get_pointer(&furthest, input->recording);
        int64_t gap_ns = start_of(input) - zero_ns - (int64_t)all.to_ns;

        zero_ns += MAX(gap_ns, 0);
        input->shift_ns = (input->origin_ns - zero_ns) / tick_ns * tick_ns;
        if (earlier)
            join(merger, earlier, input);
        if (input->recording && (!earlier || input->covered.to_ns > earlier->covered.to_ns))
            map_put(&furthest, input->recording, (uintptr_t)input);
        all.to_ns = MAX(all.to_ns, input->covered.to_ns + (uint64_t)input->shift_ns);
    }
    map_free(&furthest);
    return all;
}

void merger_start(struct merger *merger, struct profile *profile)
{
    AUTO_FREE struct merged_input **order = memory_zeroed(merger->inputs.count, sizeof *order);

    for (size_t i = 0; i < merger->inputs.count; i++)
        order[i] = &merger->inputs.items[i];
    qsort(order, merger->inputs.count, sizeof *order, compare_starts);

    struct time_range all = lay_out(merger, order);
    uint64_t step_ns = ((all.to_ns - all.from_ns) / TICK_NS / MAX_SLICES + 1) * TICK_NS;
    AUTO_FREE char *origin = memory_format("%" PRId64, order[0]->origin_ns);

    merger->profile = profile;
    for (uint64_t start_ns = all.from_ns; start_ns < all.to_ns; start_ns += step_ns)
        vec_push(&profile->slices, (struct slice){.start_ns = start_ns,
                                                  .end_ns = MIN(start_ns + step_ns, all.to_ns)});
    profile->seen_end_ns = all.to_ns;
    properties_set(&profile->session, "started_ns", origin);
    properties_set(&profile->session, "mode", "merged");
}

static struct slice *slice_at(const struct profile *profile, uint64_t time_ns)
{
    return &profile->slices.items[MAX(profile_slice_at(profile, time_ns + 1), 1) - 1];
}

static uint32_t copy_thread(struct addition *addition, uint32_t id)
{
    struct catalog_copy *copy = &addition->copy;
    struct thread_def thread = *catalog_thread(copy->from, id);
    const struct merged_input *first = &addition->merger->inputs.items[addition->input->first];

    thread.source = thread.source ? catalog_copy_entry(copy, TABLE_STRING, thread.source)
                                  : catalog_add_string(copy->to, first->source);
    if (thread.facts.end_ns)
        thread.facts.end_ns += (uint64_t)addition->input->shift_ns;
    id = catalog_intern(copy->to, TABLE_THREAD, &thread);
    catalog_set_thread_name(copy->to, id, catalog_copy_entry(copy, TABLE_STRING, thread.name));
    catalog_set_thread_facts(copy->to, id, thread.facts);
    return id;
}

/* Without a build-id, the same path and offset can be other code in another recording, as in
 * another host's kernel. */
static void copy_modules(struct addition *addition)
{
    struct catalog_copy *copy = &addition->copy;

    vec_resize(&copy->new_ids[TABLE_MODULE], catalog_count(copy->from, TABLE_MODULE));
    for (uint32_t id = 1; id < catalog_count(copy->from, TABLE_MODULE); id++) {
        struct module_def module = *catalog_module(copy->from, id);

        if (module.build_id || module.kind == MODULE_KIND_MARKER)
            continue;
        module.path = catalog_copy_entry(copy, TABLE_STRING, module.path);
        module.variant = (uint32_t)hash_mix(module.variant, addition->input->first + 1);
        copy->new_ids[TABLE_MODULE].items[id] = catalog_intern(copy->to, TABLE_MODULE, &module);
    }
}

/* Its name starts with a word that has only its process's id and a number. */
static uint32_t copy_lock(struct addition *addition, uint32_t id)
{
    struct catalog_copy *copy = &addition->copy;
    struct object_def lock = *catalog_object(copy->to, catalog_copy_entry(copy, TABLE_OBJECT, id));
    const char *name = catalog_string(copy->to, lock.name);
    size_t length = strcspn(name, " ");
    AUTO_FREE char *own =
        memory_format("%.*s@%zu%s", (int)length, name, addition->input->first, name + length);

    lock.name = catalog_add_string(copy->to, own);
    return catalog_intern(copy->to, TABLE_OBJECT, &lock);
}

static uint32_t copy_series(struct addition *addition, uint32_t id)
{
    struct catalog_copy *copy = &addition->copy;
    struct series_def series = *catalog_series(copy->from, id);

    if (addition->new_series.items[id])
        return addition->new_series.items[id];
    series.thread = series.thread ? copy_thread(addition, series.thread) : 0;
    series.stack = catalog_copy_entry(copy, TABLE_STACK, series.stack);
    series.object = series.object && metric_get(series.metric)->has_lock
                        ? copy_lock(addition, series.object)
                        : catalog_copy_entry(copy, TABLE_OBJECT, series.object);
    return addition->new_series.items[id] = catalog_intern(copy->to, TABLE_SERIES, &series);
}

static void set_level(struct addition *addition, enum metric_id metric, int64_t value,
                      uint64_t time_ns)
{
    if (value != addition->levels[metric])
        vec_push(&addition->merger->changes,
                 (struct level_change){time_ns + (uint64_t)addition->input->shift_ns, metric,
                                       cells_subtract(value, addition->levels[metric])});
    addition->levels[metric] = value;
}

static uint64_t shift_detail(struct cell cell, enum metric_kind kind, int64_t shift_ns)
{
    uint64_t flag = kind == KIND_SUM ? cell.detail & DETAIL_AFTER_PEAK : 0;
    int64_t time_ms = (int64_t)(cell.detail - flag);

    if (kind == KIND_DISTRIBUTION || (kind == KIND_SUM && !time_ms))
        return cell.detail;
    time_ms = MAX(time_ms + shift_ns / (int64_t)NS_PER_MS, kind == KIND_SUM);
    return flag | MIN((uint64_t)time_ms, DETAIL_AFTER_PEAK - 1);
}

/* Levels have to be added up across the inputs, and pauses can't be. */
static void translate(struct addition *addition, const cell_vec *cells, uint64_t time_ns)
{
    addition->cells.count = 0;
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        enum metric_id metric = catalog_series(addition->copy.from, cell.series)->metric;
        enum metric_kind kind = metric_get(metric)->kind;

        if (kind == KIND_LEVEL)
            set_level(addition, metric, cell.value, time_ns);
        else if (metric != METRIC_PAUSED_TIME && metric != METRIC_HOOKED_TIME)
            vec_push(&addition->cells,
                     (struct cell){copy_series(addition, cell.series),
                                   shift_detail(cell, kind, addition->input->shift_ns),
                                   cell.value});
    }
    cells_normalize(&addition->cells, addition->copy.to);
}

static void merge_session(struct session *session, const struct session *input, bool is_first)
{
    properties_merge(session, input, is_first);
    for (size_t i = 0; i < input->notices.count; i++)
        session_add_notice(session, input->notices.items[i]);
}

static void add_cells(struct addition *addition, uint64_t time_ns)
{
    struct profile *profile = addition->merger->profile;

    if (profile->slices.count)
        cells_continue(&slice_at(profile, time_ns)->cells, &addition->cells, &profile->catalog);
}

/* Across a gap, all that was held is released, and what the next part carries takes its place. */
static void release_all(struct addition *addition, const struct profile *input)
{
    AUTO_FREE cell_vec released = {0};

    for (size_t i = 0; i <= input->slices.count; i++) {
        const struct slice *slice = i ? &input->slices.items[i - 1] : NULL;
        const cell_vec *cells = slice ? &slice->cells : &input->carried;

        for (size_t j = 0; j < cells->count; j++) {
            struct cell cell = cells->items[j];
            enum metric_id metric = catalog_series(&input->catalog, cell.series)->metric;

            if (!metric_carries_over(metric) || metric_get(metric)->kind != KIND_SUM)
                continue;
            if (slice)
                cell.detail = cells_birth_ms(cell, slice->start_ns / NS_PER_MS) + 1;
            cell.value = cells_subtract(0, cell.value);
            vec_push(&released, cell);
        }
    }
    translate(addition, &released, 0);
    add_cells(addition, addition->input->resumed_ns);
}

void merger_add(struct merger *merger, size_t index, const struct profile *input)
{
    struct profile *profile = merger->profile;
    struct addition addition = {.merger = merger,
                                .input = &merger->inputs.items[index],
                                .copy = {.from = &input->catalog, .to = &profile->catalog}};
    struct time_range covered = addition.input->covered;
    uint64_t shift_ns = (uint64_t)addition.input->shift_ns;

    merge_session(&profile->session, &input->session, !index);
    if (covered.from_ns)
        properties_set(&profile->session, "ended_by", "");
    merger->has_pauses |= profile_measured_ns(input, METRIC_IO_COUNT, TIME_RANGE_ALL) + NS_PER_S <
                          covered.to_ns - covered.from_ns;
    profile->is_cut |= input->is_cut;
    vec_resize(&addition.new_series, catalog_count(&input->catalog, TABLE_SERIES));
    copy_modules(&addition);
    translate(&addition, &input->carried, covered.from_ns);
    if (addition.input->first == index)
        profile_carry(profile, 0, &addition.cells);
    else if (!addition.input->continues)
        add_cells(&addition, covered.from_ns + shift_ns);
    profile_carry_settle(profile);
    vec_for_each (const struct slice, slice, &input->slices) {
        translate(&addition, &slice->cells, MAX(slice->start_ns, covered.from_ns));
        if (slice->start_ns >= covered.from_ns)
            add_cells(&addition, slice->start_ns + shift_ns);
    }
    if (addition.input->resumed_ns)
        release_all(&addition, input);
    for (enum metric_id metric = 0; metric < METRIC_COUNT; metric++)
        set_level(&addition, metric, 0, covered.to_ns);
    catalog_copy_reset(&addition.copy);
    vec_free(&addition.new_series);
    vec_free(&addition.cells);
    profile_recount(profile);
    profile_fit(profile);
}

/* A change counts from the first slice that starts no earlier. Rates don't add up, so the property
 * stands for those. */
static void add_levels(struct merger *merger)
{
    struct profile *profile = merger->profile;
    int64_t levels[METRIC_COUNT] = {0};
    size_t next = 0;

    vec_sort(&merger->changes, vec_compare_leading_key);
    vec_for_each (struct slice, slice, &profile->slices) {
        for (;
             next < merger->changes.count && merger->changes.items[next].time_ns <= slice->start_ns;
             next++) {
            struct level_change change = merger->changes.items[next];
            struct series_def series = {.metric = change.metric};
            struct cell cell = {catalog_intern(&profile->catalog, TABLE_SERIES, &series), 0, 0};

            cell.value = levels[change.metric] = cells_add(levels[change.metric], change.amount);
            if (change.metric != METRIC_RATE)
                cells_continue(&slice->cells, &(cell_vec){&cell, 1, 0}, &profile->catalog);
        }
    }
}

void merger_finish(struct merger *merger)
{
    add_levels(merger);
    profile_recount(merger->profile);
    if (merger->profile->session.typed.partly_collected)
        session_add_warning(&merger->profile->session,
                            "the merged recordings were made with different -c, so a metric may "
                            "cover only some of them");
    if (merger->has_overlaps)
        session_add_warning(&merger->profile->session,
                            "some files hold the same time of one recording, which counts once");
    if (merger->has_pauses)
        session_add_warning(&merger->profile->session,
                            "rates count the time in which some of the merged recordings were "
                            "paused, or had no hooks");
}
