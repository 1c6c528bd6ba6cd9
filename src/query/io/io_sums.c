#include "query/io/io_sums.h"

#include "base/hash.h"
#include "base/map.h"

enum {
    BUCKET_BITS = 10,
};

_Static_assert(DETAIL_MINIMUM == 1 << BUCKET_BITS, "every bucket fits");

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
    const char *name = catalog_string(catalog, object->name);
    struct io_sum sum = {
        .object_key = hash_bytes(name, strlen(name)) | 1,
        .name = name,
        .kind = catalog_string(catalog, object->kind),
        .operation = grouping == IO_BY_OPERATION ? io_operation_of(catalog, series) : 0,
        .is_unattributed = catalog_series(catalog, series)->metric == METRIC_IO_UNATTRIBUTED};

    sum.key = hash_mix(sum.object_key, sum.operation);
    if (!map_get(id_of_key, sum.key)) {
        vec_push(sums, sum);
        map_put(id_of_key, sum.key, sums->count);
    }
    return (uint32_t)map_get(id_of_key, sum.key);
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

        if ((series->metric == METRIC_IO_COUNT || series->metric == METRIC_IO_UNATTRIBUTED) &&
            query_kept_value(engine, id) && series->object && !id_of_object[series->object])
            id_of_object[series->object] = add_sum(catalog, id, grouping, &sums, &id_of_key);
    }
    map_free(&id_of_key);

    vec_reset(ids, engine->series_flags.count);
    for (uint32_t id = 1; id < ids->count; id++) {
        const struct series_def *series = query_series(engine, id);

        if (!(engine->series_flags.items[id] & KEPT) || !id_of_object[series->object] ||
            !metric_is_of(series->metric, COLLECTED_IO))
            continue;
        ids->items[id] = id_of_object[series->object];
        if (metric_get(series->metric)->kind != KIND_SUM)
            continue;

        struct io_sum *sum = &sums.items[ids->items[id] - 1];
        unsigned operation = io_operation_of(catalog, id);
        int64_t *place = place_of(sum, series->metric, operation & IO_OPERATION_MASK);

        cells_add_to(place, engine->sums.values.items[id]);
        sum->operation |= operation & ~(unsigned)IO_OPERATION_MASK;
    }
    return sums;
}

static void add_latencies(const struct catalog *catalog, const cell_vec *cells, const u32_vec *ids,
                          io_sum_vec *sums, struct map *counts)
{
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        uint32_t id = cell.series < ids->count ? ids->items[cell.series] : 0;

        if (!id || catalog_series(catalog, cell.series)->metric != METRIC_IO_LATENCY)
            continue;

        struct io_sum *sum = &sums->items[id - 1];
        uint64_t key = (uint64_t)id << BUCKET_BITS | cell.detail;

        if (cell.detail == DETAIL_MINIMUM) {
            sum->min_ns = MIN(sum->min_ns, cell.value);
        } else if (cell.detail == DETAIL_LARGEST) {
            sum->max_ns = MAX(sum->max_ns, cell.value);
        } else if (cell.detail < DETAIL_MINIMUM && cell.value > 0 &&
                   cell.value < INT64_C(1) << 40) {
            map_put(counts, key, (map_get(counts, key) + (uint64_t)cell.value) % INT64_MAX);
            cells_add_to(&sum->timed_count, cell.value);
        }
    }
}

/* Sets the figure if its rank lies in the bucket, which has the ranks above `below`. Within a
 * bucket the calls are taken to be evenly spread. */
static void find_percentile(const struct io_sum *sum, struct map_slot bucket, double below,
                            double share, int64_t *figure_ns)
{
    double rank = share * (double)sum->timed_count;
    uint64_t number = bucket.key % (1 << BUCKET_BITS);

    if (rank <= below || rank > below + (double)bucket.value)
        return;

    double start = cells_bucket_start(number);
    double time_ns =
        start + (cells_bucket_start(number + 1) - start) * (rank - below) / (double)bucket.value;

    *figure_ns = MAX(MIN((int64_t)MIN(time_ns, 1e18), sum->max_ns), sum->min_ns);
}

void io_sums_measure_latencies(const struct query_engine *engine, io_sum_vec *sums,
                               const u32_vec *ids)
{
    const struct profile *profile = engine->profile;
    size_t end = profile_slice_at(profile, engine->query.range.to_ns);
    AUTO_FREE VEC(struct map_slot) buckets = {0};
    struct map counts = {0};
    double below = 0;

    for (size_t i = 0; i < sums->count; i++)
        sums->items[i].min_ns = INT64_MAX;
    for (size_t i = profile_slice_at(profile, engine->query.range.from_ns); i < end; i++)
        add_latencies(&profile->catalog, &profile->slices.items[i].cells, ids, sums, &counts);
    for (size_t i = 0; i < sums->count; i++)
        sums->items[i].min_ns = MIN(sums->items[i].min_ns, sums->items[i].max_ns);
    for (size_t i = 0; i < counts.capacity; i++)
        if (counts.slots[i].value)
            vec_push(&buckets, counts.slots[i]);
    vec_sort(&buckets, vec_compare_leading_key);
    for (size_t i = 0; i < buckets.count; i++) {
        uint64_t id = buckets.items[i].key >> BUCKET_BITS;
        struct io_sum *sum = &sums->items[id - 1];

        below = i && buckets.items[i - 1].key >> BUCKET_BITS == id ? below : 0;
        find_percentile(sum, buckets.items[i], below, 0.5, &sum->median_ns);
        find_percentile(sum, buckets.items[i], below, 0.99, &sum->p99_ns);
        below += (double)buckets.items[i].value;
    }
    map_free(&counts);
}
