#include "query/memory/live/live_sums.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/map.h"
#include "query/memory/live/sites.h"
#include "query/table/table.h"
#include "query/tree/wrappers.h"

/* What a metric's cells add to. */
static const struct part {
    enum live_kind kind;
    bool is_bytes;
    bool is_count;
    bool has_exited;
    bool is_unreachable;
} parts[METRIC_COUNT] = {
    [METRIC_GROWTH_BYTES] = {LIVE_HEAP, .is_bytes = true},
    [METRIC_LIVE_COUNT] = {LIVE_HEAP, .is_count = true},
    [METRIC_LEFT_BYTES] = {LIVE_HEAP, .is_bytes = true, .has_exited = true},
    [METRIC_LEFT_COUNT] = {LIVE_HEAP, .is_count = true, .has_exited = true},
    [METRIC_UNREACHABLE_BYTES] = {LIVE_HEAP, .is_bytes = true, .is_unreachable = true},
    [METRIC_UNREACHABLE_COUNT] = {LIVE_HEAP, .is_count = true, .is_unreachable = true},
    [METRIC_RSS] = {LIVE_TOUCHED, .is_bytes = true},
    [METRIC_MAPPED_BYTES] = {LIVE_MAPPING, .is_bytes = true},
    [METRIC_MAPPED_COUNT] = {LIVE_MAPPING, .is_count = true},
    [METRIC_OPEN_FDS] = {LIVE_FD, .is_count = true},
    [METRIC_UNJOINED_THREADS] = {LIVE_THREAD, .is_count = true},
};

const char *live_sum_kind_name(enum live_kind kind)
{
    static const char *const names[] = {
        [LIVE_HEAP] = "heap",       [LIVE_RUNTIME] = "runtime",
        [LIVE_TOUCHED] = "touched", [LIVE_UNEXPLAINED] = "unexplained",
        [LIVE_MAPPING] = "mapping", [LIVE_FD] = "fd",
        [LIVE_THREAD] = "thread"};

    return names[kind];
}

enum unit live_sum_unit(const struct live_sum *sum)
{
    return sum->kind >= LIVE_FD ? UNIT_COUNT : UNIT_BYTES;
}

bool live_sum_is_measured_by(enum metric_id metric)
{
    return !parts[metric].is_unreachable &&
           (parts[metric].is_bytes || parts[metric].kind >= LIVE_FD);
}

bool live_sum_is_counted_by(enum metric_id metric)
{
    return !parts[metric].is_unreachable && parts[metric].is_count;
}

double live_sum_rate_per_s(const struct live_sum *sum)
{
    return sum->growing_ns ? (double)sum->growth * NS_PER_S / (double)sum->growing_ns : 0;
}

struct label live_sum_format_rate(const struct live_sum *sum)
{
    double rate = MIN(live_sum_rate_per_s(sum), 1e18);
    const char *period = rate >= 10 ? "s" : rate * 60 >= 10 ? "min" : "h";
    struct label label;

    rate *= rate >= 10 ? 1 : rate * 60 >= 10 ? 60 : 3600;
    snprintf(label.text, sizeof label.text, "%.32s/%s",
             units_format(live_sum_unit(sum), (int64_t)(rate + 0.5)).text, period);
    return label;
}

void live_sum_place(struct live_sum *sum, const struct query_engine *engine, uint32_t series,
                    uint32_t site)
{
    sum->stack = query_series(engine, series)->stack;
    sum->leaf = engine->series_nodes.items[series];
    sum->site = site;
    sum->leaf_name = call_tree_name_at(&engine->tree, sum->leaf);
    sum->caller_name = call_tree_name_at(&engine->tree, engine->tree.nodes.items[site].parent);
}

struct gathering {
    const struct query_engine *engine;
    enum live_grouping grouping;
    const int64_t *values;
    struct sites sites;
    uint64_t *path_keys; /* by node */
    struct map id_of_key;
    live_sum_vec sums;
    i64_vec heaviest; /* for each sum, the value of the series that placed it */
};

static uint64_t *find_path_keys(const struct call_tree *tree)
{
    uint64_t *keys = memory_zeroed(tree->nodes.count, sizeof *keys);

    for (uint32_t id = 1; id < tree->nodes.count; id++)
        keys[id] = table_path_key(keys[tree->nodes.items[id].parent],
                                  call_tree_function_of(tree, id)->key);
    return keys;
}

static uint32_t find_sum(struct gathering *work, struct part part, uint32_t leaf, uint32_t site)
{
    bool is_by_stack = work->grouping == LIVE_BY_STACK;
    uint64_t place =
        is_by_stack ? work->path_keys[leaf] : call_tree_function_of(&work->engine->tree, site)->key;
    struct live_sum sum = {.key = hash_mix(place, (uint64_t)part.kind * 2 + part.has_exited),
                           .id = (uint32_t)work->sums.count + 1,
                           .kind = part.kind,
                           .has_exited = part.has_exited};

    if (!map_get(&work->id_of_key, sum.key)) {
        if (is_by_stack && part.kind == LIVE_HEAP && sites_is_runtime(&work->sites, leaf))
            sum.kind = LIVE_RUNTIME;
        vec_push(&work->sums, sum);
        vec_push(&work->heaviest, 0);
        map_put(&work->id_of_key, sum.key, work->sums.count);
    }
    return (uint32_t)map_get(&work->id_of_key, sum.key);
}

static uint32_t add_series(struct gathering *work, uint32_t series, struct part part)
{
    const struct query_engine *engine = work->engine;
    enum metric_id metric = query_series(engine, series)->metric;
    uint32_t leaf = engine->series_nodes.items[series];
    uint32_t site = sites_of_series(&work->sites, engine, series);
    uint32_t id = find_sum(work, part, leaf, site);
    struct live_sum *sum = &work->sums.items[id - 1];
    int64_t value =
        part.is_unreachable ? engine->balances.values.items[series] : work->values[series];
    int64_t weight =
        live_sum_is_measured_by(metric) || metric == METRIC_UNREACHABLE_BYTES ? value : 0;

    if (part.is_unreachable)
        cells_add_to(part.is_bytes ? &sum->unreachable_bytes : &sum->unreachable_count, value);
    else
        cells_add_to(part.is_bytes ? &sum->bytes : &sum->count, value);
    if (!sum->leaf_name || weight > work->heaviest.items[id - 1]) {
        live_sum_place(sum, engine, series, sum->kind == LIVE_RUNTIME ? leaf : site);
        work->heaviest.items[id - 1] = weight;
    }
    return id;
}

static struct gathering start_gathering(const struct query_engine *engine,
                                        enum live_grouping grouping, const int64_t *values,
                                        u32_vec *ids)
{
    struct gathering work = {.engine = engine,
                             .grouping = grouping,
                             .values = values,
                             .path_keys =
                                 grouping == LIVE_BY_STACK ? find_path_keys(&engine->tree) : NULL};

    sites_init(&work.sites, engine);
    vec_reset(ids, engine->series_flags.count);
    return work;
}

static live_sum_vec finish_gathering(struct gathering *work)
{
    sites_free(&work->sites);
    free(work->path_keys);
    map_free(&work->id_of_key);
    vec_free(&work->heaviest);
    return work->sums;
}

/* What a process had lost stays with what it left at its exit. */
static struct part place_unreachable(const struct gathering *work, uint32_t series,
                                     const struct map *exited)
{
    struct series_def def = *query_series(work->engine, series);
    struct part part = parts[def.metric];

    part.has_exited =
        work->grouping == LIVE_BY_STACK && map_get(exited, (uint64_t)def.thread << 32 | def.stack);
    return part;
}

bool live_sums_have_scan(const struct query_engine *engine)
{
    return profile_count_before(engine->profile, METRIC_SCANS, engine->query.range.to_ns) > 0;
}

/* The last scan says nothing of a sum that held no block then, and holds some now. */
static void mark_scanned(struct gathering *work, const u32_vec *ids)
{
    const struct query_engine *engine = work->engine;
    const struct profile *profile = engine->profile;
    AUTO_FREE int64_t *counts = memory_zeroed(work->sums.count + 1, sizeof *counts);
    AUTO_FREE int64_t *gains = memory_zeroed(work->sums.count + 1, sizeof *gains);
    size_t end = profile_slice_at(profile, engine->query.range.to_ns);

    for (uint32_t id = 1; id < ids->count; id++)
        if (query_series(engine, id)->metric == METRIC_LIVE_COUNT)
            cells_add_to(&counts[ids->items[id]], engine->balances.values.items[id]);
    while (end-- && !profile_count_in(profile, METRIC_SCANS, &profile->slices.items[end]))
        vec_for_each_value (struct cell, cell, &profile->slices.items[end].cells)
            if (cell.series < ids->count &&
                query_series(engine, cell.series)->metric == METRIC_LIVE_COUNT)
                cells_add_to(&gains[ids->items[cell.series]], cell.value);
    vec_for_each (struct live_sum, sum, &work->sums)
        sum->is_scanned =
            (sum->kind == LIVE_HEAP || sum->kind == LIVE_RUNTIME) &&
            (sum->unreachable_bytes || counts[sum->id] <= 0 || counts[sum->id] > gains[sum->id]);
}

/* A scan can find blocks that the hooks have no record of. */
static void add_unreachable(struct gathering *work, const u32_vec *ids, const struct map *exited)
{
    const struct query_engine *engine = work->engine;

    if (!live_sums_have_scan(engine))
        return;
    for (uint32_t id = 1; id < engine->series_flags.count; id++)
        if ((engine->series_flags.items[id] & KEPT) && engine->balances.values.items[id] &&
            parts[query_series(engine, id)->metric].is_unreachable)
            add_series(work, id, place_unreachable(work, id, exited));
    mark_scanned(work, ids);
    vec_for_each (struct live_sum, sum, &work->sums) {
        sum->bytes = MAX(sum->bytes, sum->unreachable_bytes);
        sum->count = MAX(sum->count, sum->unreachable_count);
    }
}

live_sum_vec live_sums_gather(const struct query_engine *engine, enum live_grouping grouping,
                              const int64_t *values, u32_vec *ids)
{
    struct gathering work = start_gathering(engine, grouping, values, ids);
    struct map exited = {0};

    for (uint32_t id = 1; id < ids->count; id++) {
        const struct series_def *series = query_series(engine, id);
        struct part part = parts[series->metric];

        if (!(engine->series_flags.items[id] & KEPT) || !series->stack || part.is_unreachable ||
            part.kind == LIVE_TOUCHED || !(part.is_bytes || part.is_count) ||
            (grouping == LIVE_BY_STACK ? !values[id] : part.has_exited))
            continue;
        ids->items[id] = add_series(&work, id, part);
        if (part.has_exited)
            map_put(&exited, (uint64_t)series->thread << 32 | series->stack, true);
    }
    add_unreachable(&work, ids, &exited);
    map_free(&exited);
    return finish_gathering(&work);
}

live_sum_vec live_sums_gather_touched(const struct query_engine *engine, const int64_t *values,
                                      const uint8_t *is_chosen, u32_vec *ids)
{
    struct gathering work = start_gathering(engine, LIVE_BY_SITE, values, ids);

    for (uint32_t id = 1; id < ids->count; id++)
        if (is_chosen[id] &&
            wrappers_role_at(&engine->tree, engine->series_nodes.items[id]) != ROLE_MARKER)
            ids->items[id] = add_series(&work, id, parts[METRIC_RSS]);
    return finish_gathering(&work);
}
