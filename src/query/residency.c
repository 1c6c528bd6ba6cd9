#include "query/residency.h"

enum {
    OVERHEAD_BYTES = 16, /* for each block: glibc's header of 8, and rounding up to 16 */
};

static int64_t sum_balances(const struct query_engine *engine, enum metric_id metric)
{
    int64_t sum = 0;

    for (uint32_t id = 1; id < engine->balances.values.count; id++)
        if (catalog_series(&engine->profile->catalog, id)->metric == metric)
            sum = cells_add(sum, engine->balances.values.items[id]);
    return sum;
}

struct residency residency_measure(const struct query_engine *engine)
{
    const struct profile *profile = engine->profile;
    uint64_t end_ns = engine->query.range.to_ns;
    struct heap_extent heap = profile_measure_heap(profile, (struct time_range){0, end_ns});
    int64_t anonymous = profile_level(profile, METRIC_RSS_ANONYMOUS, end_ns);
    int64_t rest = cells_subtract(anonymous, heap.end_bytes);
    int64_t blocks = sum_balances(engine, METRIC_LIVE_COUNT);
    struct residency residency = {
        .heap = heap.end_bytes,
        .untouched = MIN(rest, 0),
        .files = profile_level(profile, METRIC_RSS_FILES, end_ns),
        .shared = profile_level(profile, METRIC_RSS_SHARED, end_ns),
        .freed_since_peak = cells_subtract(heap.peak_bytes, heap.end_bytes),
        .mapped = sum_balances(engine, METRIC_MAPPED_BYTES),
    };

    if (rest > 0) {
        residency.overhead =
            blocks > rest / OVERHEAD_BYTES ? rest : MAX(blocks, 0) * OVERHEAD_BYTES;
        residency.other = rest - residency.overhead;
    }
    residency.rss = cells_add(anonymous, cells_add(residency.files, residency.shared));
    return residency;
}
