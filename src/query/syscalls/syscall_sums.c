#include "query/syscalls/syscall_sums.h"

/* NULL for a series that doesn't count. */
static const char *name_of(const struct query_engine *engine, uint32_t id)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct series_def *series = query_series(engine, id);

    if (!(engine->series_flags.items[id] & (KEPT | SELECTED_CPU)))
        return NULL;
    if (metric_is_of(series->metric, COLLECTED_SYSCALLS))
        return series->object
                   ? catalog_string(catalog, catalog_object(catalog, series->object)->name)
                   : NULL;
    return engine->sums.values.items[id] && query_counts(engine, id, METRIC_SYSCALL_TIME)
               ? series_roles_call(engine->profile, &engine->tree, id)
               : NULL;
}

static void add_series(const struct query_engine *engine, uint32_t id, struct syscall_sum *sum)
{
    enum metric_id metric = query_series(engine, id)->metric;
    int64_t value = engine->sums.values.items[id];

    sum->is_counted |= metric_is_of(metric, COLLECTED_SYSCALLS);
    if (metric == METRIC_SYSCALL_COUNT)
        cells_add_to(&sum->calls, value);
    else if (metric == METRIC_SYSCALL_ERRORS)
        cells_add_to(&sum->errors, value);
    else if (metric != METRIC_SYSCALL_LATENCY)
        cells_add_to(&sum->time_ns, value);
}

/* What counts in the range opens a row, and a distribution only joins one. */
syscall_sum_vec syscall_sums_gather(const struct query_engine *engine, u32_vec *ids)
{
    struct map id_of_key = {0};
    syscall_sum_vec sums = {0};

    vec_reset(ids, engine->series_flags.count);
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t id = 1; id < ids->count; id++) {
            bool is_sum = query_series(engine, id)->metric != METRIC_SYSCALL_LATENCY;
            const char *name = (pass ? !is_sum : is_sum && engine->sums.values.items[id])
                                   ? name_of(engine, id)
                                   : NULL;
            uint64_t key = name ? hash_bytes(name, strlen(name)) | 1 : 0;

            if (name && is_sum && !map_get(&id_of_key, key)) {
                vec_push(&sums, (struct syscall_sum){.key = key, .name = name});
                map_put(&id_of_key, key, sums.count);
            }
            if (name && (ids->items[id] = (uint32_t)map_get(&id_of_key, key)))
                add_series(engine, id, &sums.items[ids->items[id] - 1]);
        }
    }
    map_free(&id_of_key);
    return sums;
}
