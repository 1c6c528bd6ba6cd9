#include "query/table/latencies.h"

#include "base/map.h"

enum {
    BUCKET_BITS = 10,
};

_Static_assert(DETAIL_MINIMUM == 1 << BUCKET_BITS, "every bucket fits");

static void add_latencies(const struct catalog *catalog, const cell_vec *cells,
                          enum metric_id metric, const u32_vec *ids, struct latencies *sums,
                          struct map *counts)
{
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        uint32_t id = cell.series < ids->count ? ids->items[cell.series] : 0;

        if (!id || catalog_series(catalog, cell.series)->metric != metric)
            continue;

        struct latencies *sum = &sums[id - 1];
        uint64_t key = (uint64_t)id << BUCKET_BITS | cell.detail;

        if (cell.detail == DETAIL_MINIMUM) {
            sum->min_ns = MIN(sum->min_ns, cell.value);
        } else if (cell.detail == DETAIL_LARGEST) {
            sum->max_ns = MAX(sum->max_ns, cell.value);
        } else if (cell.detail < DETAIL_MINIMUM && cell.value > 0 &&
                   cell.value < INT64_C(1) << 40) {
            map_put(counts, key, (map_get(counts, key) + (uint64_t)cell.value) % INT64_MAX);
            cells_add_to(&sum->count, cell.value);
        }
    }
}

/* Sets the figure if its rank lies in the bucket, which has the ranks above `below`. Within a
 * bucket the calls are taken to be evenly spread. */
static void find_percentile(const struct latencies *sum, struct map_slot bucket, double below,
                            double share, int64_t *figure_ns)
{
    double rank = share * (double)sum->count;
    uint64_t number = bucket.key % (1 << BUCKET_BITS);

    if (rank <= below || rank > below + (double)bucket.value)
        return;

    double start = cells_bucket_start(number);
    double time_ns =
        start + (cells_bucket_start(number + 1) - start) * (rank - below) / (double)bucket.value;

    *figure_ns = MAX(MIN((int64_t)MIN(time_ns, 1e18), sum->max_ns), sum->min_ns);
}

struct latencies *latencies_measure(const struct query_engine *engine, enum metric_id metric,
                                    const u32_vec *ids, size_t count)
{
    const struct profile *profile = engine->profile;
    size_t end = profile_slice_at(profile, engine->query.range.to_ns);
    AUTO_FREE VEC(struct map_slot) buckets = {0};
    struct latencies *sums = memory_zeroed(count + 1, sizeof *sums);
    struct map counts = {0};
    double below = 0;

    for (size_t i = 0; i < count; i++)
        sums[i].min_ns = INT64_MAX;
    for (size_t i = profile_slice_at(profile, engine->query.range.from_ns); i < end; i++)
        add_latencies(&profile->catalog, &profile->slices.items[i].cells, metric, ids, sums,
                      &counts);
    for (size_t i = 0; i < count; i++)
        sums[i].min_ns = MIN(sums[i].min_ns, sums[i].max_ns);
    for (size_t i = 0; i < counts.capacity; i++)
        if (counts.slots[i].value)
            vec_push(&buckets, counts.slots[i]);
    vec_sort(&buckets, vec_compare_leading_key);
    for (size_t i = 0; i < buckets.count; i++) {
        uint64_t id = buckets.items[i].key >> BUCKET_BITS;
        struct latencies *sum = &sums[id - 1];

        below = i && buckets.items[i - 1].key >> BUCKET_BITS == id ? below : 0;
        find_percentile(sum, buckets.items[i], below, 0.5, &sum->median_ns);
        find_percentile(sum, buckets.items[i], below, 0.99, &sum->p99_ns);
        below += (double)buckets.items[i].value;
    }
    map_free(&counts);
    return sums;
}
