#include "query/locks/lock_sums.h"

#include <inttypes.h>

#include "base/map.h"

struct gathering {
    const struct query_engine *engine;
    enum lock_grouping grouping;
    bool is_whole;
    lock_sum_vec sums;
    uint32_t *id_of_lock;
    struct map id_of_key;
};

/* A lock's own counters have no thread, so its process is told by its name. */
static bool is_kept(const struct gathering *work, uint32_t id, const struct lock_name *name)
{
    const struct query_engine *engine = work->engine;
    const struct series_def *series = query_series(engine, id);
    const struct query_filter *only = &engine->query.only;

    if (series->thread || query_metric_of(engine, id) == METRIC_LOCK_BLAME)
        return engine->series_flags.items[id] & KEPT;
    return work->is_whole && (!only->pid || only->pid == name->pid) &&
           query_matches_object(engine, id);
}

static uint32_t add_lock(struct gathering *work, uint32_t object)
{
    const struct lock_name *name = &work->engine->locks.by_id.items[object];
    uint64_t key = work->grouping == LOCKS_SINGLY     ? name->key
                   : work->grouping == LOCKS_TOGETHER ? 1
                                                      : name->site_key;

    if (!map_get(&work->id_of_key, key)) {
        vec_push(&work->sums, (struct lock_sum){.key = key,
                                                .object = object,
                                                .kind = name->kind,
                                                .address = name->address,
                                                .is_whole = work->is_whole});
        map_put(&work->id_of_key, key, work->sums.count);
    }

    uint32_t id = (uint32_t)map_get(&work->id_of_key, key);
    struct lock_sum *sum = &work->sums.items[id - 1];

    if (work->engine->locks.by_id.items[sum->object].is_many)
        sum->object = object;
    sum->address = sum->lock_count++ ? 0 : sum->address;
    sum->has_more_locks |= name->is_many;
    sum->is_hooked |= name->is_hooked;
    return id;
}

static int64_t *place_of(struct lock_sum *sum, enum metric_id metric)
{
    switch (metric) {
    case METRIC_LOCK_WAIT:
        return &sum->wait_ns;
    case METRIC_LOCK_HOLD:
        return sum->is_whole ? NULL : &sum->hold_ns;
    case METRIC_LOCK_HELD:
        return &sum->hold_ns;
    case METRIC_LOCK_ACQUIRED:
        return &sum->acquired;
    case METRIC_LOCK_RELEASED:
        return &sum->released;
    case METRIC_LOCK_CONTENDED:
        return sum->is_whole ? &sum->contended : NULL;
    case METRIC_LOCK_FAILED:
        return &sum->failed;
    default:
        return NULL;
    }
}

/* Its owner is known from the hooks, or from the lock itself. */
static bool is_of_owner(enum metric_id metric)
{
    return metric == METRIC_LOCK_OWNED || metric == METRIC_FUTEX_OWNED;
}

/* Leaves the lock of each series that counts in `ids`, and gives a sum to those that were used. */
static void choose(struct gathering *work, uint64_t key, u32_vec *ids)
{
    const struct query_engine *engine = work->engine;

    for (uint32_t id = 1; id < ids->count; id++) {
        enum metric_id metric = query_metric_of(engine, id);
        uint32_t lock = lock_names_of_series(&engine->locks, id);

        if (!lock || !(metric_is_of(metric, COLLECTED_LOCKS) || is_of_owner(metric)))
            continue;

        const struct lock_name *name = &engine->locks.by_id.items[lock];

        if ((key && key != name->key && key != name->site_key) || !is_kept(work, id, name))
            continue;
        ids->items[id] = lock;
        if (!work->id_of_lock[lock] && metric_get(metric)->kind == KIND_SUM &&
            engine->sums.values.items[id])
            work->id_of_lock[lock] = add_lock(work, lock);
    }
}

lock_sum_vec lock_sums_gather(const struct query_engine *engine, enum lock_grouping grouping,
                              uint64_t key, u32_vec *ids)
{
    const struct query_filter *only = &engine->query.only;
    struct gathering work = {
        .engine = engine,
        .grouping = grouping,
        .is_whole = !only->thread && !only->thread_key && !only->filter && !only->module,
        .id_of_lock = memory_zeroed(engine->locks.by_id.count + 1, sizeof *work.id_of_lock)};

    vec_reset(ids, engine->series_flags.count);
    choose(&work, key, ids);
    for (uint32_t id = 1; id < ids->count; id++) {
        enum metric_id metric = query_metric_of(engine, id);

        ids->items[id] = work.id_of_lock[ids->items[id]];
        if (!ids->items[id] || !work.sums.items)
            continue;

        struct lock_sum *sum = &work.sums.items[ids->items[id] - 1];
        int64_t *place = place_of(sum, metric);

        if (place)
            cells_add_to(place, engine->sums.values.items[id]);
        if (query_series(engine, id)->metric == METRIC_WAIT)
            cells_add_to(&sum->sampled_ns, engine->sums.values.items[id]);
        sum->has_estimated_holds |=
            metric == METRIC_LOCK_ESTIMATED && engine->sums.values.items[id];
    }
    for (size_t i = 0; !work.is_whole && i < work.sums.count; i++)
        work.sums.items[i].has_estimated_holds =
            profile_count(engine->profile, METRIC_LOCK_ESTIMATED, engine->query.range) != 0;
    free(work.id_of_lock);
    map_free(&work.id_of_key);
    return work.sums;
}

/* "[other]" has no id, and the threads that it stands for say themselves that they use a lock. */
static void count_threads(const struct query_engine *engine, lock_sum_vec *sums, const u32_vec *ids)
{
    struct map pairs = {0};

    for (uint32_t id = 1; id < ids->count; id++) {
        const struct series_def *series = query_series(engine, id);
        uint64_t pair = (uint64_t)ids->items[id] << 32 | series->thread;

        if (ids->items[id] && catalog_thread(&engine->profile->catalog, series->thread)->tid &&
            engine->sums.values.items[id] && metric_get(series->metric)->kind == KIND_SUM &&
            !map_get(&pairs, pair)) {
            map_put(&pairs, pair, true);
            sums->items[ids->items[id] - 1].thread_count++;
        }
    }
    map_free(&pairs);
}

static void widen(struct lock_extremes *extremes, struct cell cell)
{
    if (cell.detail == DETAIL_MINIMUM && (!extremes->min_ns || cell.value < extremes->min_ns))
        extremes->min_ns = cell.value;
    else if (cell.detail == DETAIL_LARGEST)
        extremes->max_ns = MAX(extremes->max_ns, cell.value);
}

static void read_slice(const struct catalog *catalog, const struct slice *slice, bool is_last,
                       lock_sum_vec *sums, const u32_vec *ids)
{
    vec_for_each_value (struct cell, cell, &slice->cells) {
        if (cell.series >= ids->count || !ids->items[cell.series])
            continue;

        const struct series_def *series = catalog_series(catalog, cell.series);
        struct lock_sum *sum = &sums->items[ids->items[cell.series] - 1];

        if (series->metric == METRIC_LOCK_WAIT_TIMES)
            widen(&sum->waits, cell);
        else if (series->metric == METRIC_LOCK_HOLD_TIMES)
            widen(&sum->holds, cell);
        else if (is_of_owner(series->metric) && is_last && sum->address &&
                 cells_span_reaches(cell, slice->end_ns))
            sum->owner = series->thread;
    }
}

void lock_sums_measure(const struct query_engine *engine, lock_sum_vec *sums, const u32_vec *ids)
{
    const struct profile *profile = engine->profile;
    size_t end = profile_slice_at(profile, engine->query.range.to_ns);

    count_threads(engine, sums, ids);
    for (size_t i = profile_slice_at(profile, engine->query.range.from_ns); i < end; i++)
        read_slice(&profile->catalog, &profile->slices.items[i], i + 1 == end, sums, ids);
}

const char *lock_sums_noun(const char *kind)
{
    static const char *const nouns[][2] = {{"file", "lock on"},
                                           {"sysv", "System V"},
                                           {"gil", "Python GIL"},
                                           {"openmp", "lock or barrier of OpenMP"},
                                           {"once", "one-time initialisation"}};

    for (size_t i = 0; i < ARRAY_COUNT(nouns); i++)
        if (!strcmp(kind, nouns[i][0]))
            return nouns[i][1];
    return kind;
}

const char *lock_sums_phrase(const struct query_engine *engine, struct table *table, uint32_t lock)
{
    uint32_t id = lock_names_find(&engine->locks, lock);
    const struct lock_name *name = id ? &engine->locks.by_id.items[id] : NULL;

    if (!name || !name->site)
        return query_object_name(engine, lock);
    return table_keep_text(
        table, name->address ? memory_format("the %s at 0x%" PRIx64, lock_sums_noun(name->kind),
                                             name->address)
                             : memory_format("a %s in %s", lock_sums_noun(name->kind), name->site));
}
