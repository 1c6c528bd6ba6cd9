#include "query/io/io_sums.h"

#include "base/hash.h"
#include "base/map.h"

int64_t io_sum_count_calls(const struct io_sum *sum)
{
    int64_t count = 0;

    for (size_t i = 0; i < IO_OPERATION_COUNT; i++)
        cells_add_to(&count, sum->calls[i]);
    return count;
}

static uint32_t add_sum(const struct catalog *catalog, uint32_t series, enum io_grouping grouping,
                        io_sum_vec *sums, struct map *id_of_key)
{
    const struct object_def *object =
        catalog_object(catalog, catalog_series(catalog, series)->object);
    bool is_sampled = catalog_series(catalog, series)->metric == METRIC_WAIT;
    const char *name = object->name ? catalog_string(catalog, object->name) : "[unknown]";
    struct io_sum sum = {
        .object_key = hash_bytes(name, strlen(name)) | 1,
        .name = name,
        .kind = is_sampled ? io_kind_of_name(name) : catalog_string(catalog, object->kind),
        .is_sampled = is_sampled,
        .operation = grouping == IO_BY_OPERATION ? io_operation_of(catalog, series) : 0,
        .is_unattributed = catalog_series(catalog, series)->metric == METRIC_IO_UNATTRIBUTED};

    sum.key = hash_mix(sum.object_key, sum.operation);
    if (!map_get(id_of_key, sum.key)) {
        vec_push(sums, sum);
        map_put(id_of_key, sum.key, sums->count);
    }

    uint32_t id = (uint32_t)map_get(id_of_key, sum.key);

    if (!is_sampled) {
        sums->items[id - 1].kind = sum.kind;
        sums->items[id - 1].is_sampled = false;
    }
    return id;
}

static int64_t *place_of(struct io_sum *sum, enum metric_id metric, unsigned operation)
{
    switch (metric) {
    case METRIC_IO_COUNT:
        return &sum->calls[operation];
    case METRIC_IO_BYTES:
    case METRIC_IO_UNATTRIBUTED:
        return &sum->bytes[operation == IO_WRITE];
    case METRIC_IO_TIME:
        return &sum->time_ns;
    case METRIC_IO_ERRORS:
        return &sum->errors;
    default:
        return &sum->latency_ns;
    }
}

/* What counts in the range opens a row. The rest only joins one. */
io_sum_vec io_sums_gather(const struct query_engine *engine, enum io_grouping grouping,
                          u32_vec *ids)
{
    const struct catalog *catalog = &engine->profile->catalog;
    AUTO_FREE uint32_t *id_of_object =
        memory_zeroed(catalog_count(catalog, TABLE_OBJECT), sizeof *id_of_object);
    struct map id_of_key = {0};
    io_sum_vec sums = {0};

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);

        if ((series->metric == METRIC_IO_COUNT || series->metric == METRIC_IO_UNATTRIBUTED ||
             (series->metric == METRIC_WAIT && query_metric_of(engine, id) == METRIC_IO_TIME)) &&
            query_kept_value(engine, id) && series->object && !id_of_object[series->object])
            id_of_object[series->object] = add_sum(catalog, id, grouping, &sums, &id_of_key);
    }
    map_free(&id_of_key);

    vec_reset(ids, engine->series_flags.count);
    for (uint32_t id = 1; id < ids->count; id++) {
        const struct series_def *series = query_series(engine, id);
        enum metric_id metric = query_metric_of(engine, id);

        if (!(engine->series_flags.items[id] & KEPT) || !id_of_object[series->object] ||
            !metric_is_of(metric, COLLECTED_IO))
            continue;
        ids->items[id] = id_of_object[series->object];
        if (metric_get(metric)->kind != KIND_SUM)
            continue;

        struct io_sum *sum = &sums.items[ids->items[id] - 1];
        unsigned operation = io_operation_of(catalog, id);
        int64_t *place = place_of(sum, metric, operation & IO_OPERATION_MASK);

        cells_add_to(place, engine->sums.values.items[id]);
        cells_add_to(&sum->sampled_ns,
                     series->metric == METRIC_WAIT ? engine->sums.values.items[id] : 0);
        sum->operation |= operation & ~(unsigned)IO_OPERATION_MASK;
    }
    return sums;
}

void io_sums_measure_latencies(const struct query_engine *engine, io_sum_vec *sums,
                               const u32_vec *ids)
{
    AUTO_FREE struct latencies *all =
        latencies_measure(engine, METRIC_IO_LATENCY, ids, sums->count);

    for (size_t i = 0; i < sums->count; i++)
        sums->items[i].latencies = all[i];
}
