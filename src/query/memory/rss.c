#include "query/memory/rss.h"

enum {
    OVERHEAD_BYTES = 16, /* for each block: glibc's header of 8, and rounding up to 16 */
};

static int64_t sum_balances(const struct query_engine *engine, enum metric_id metric,
                            const struct slice *left_out)
{
    int64_t sum = 0;

    for (uint32_t id = 1; id < engine->balances.values.count; id++)
        if (query_series(engine, id)->metric == metric)
            cells_add_to(&sum, engine->balances.values.items[id]);
    for (size_t i = 0; left_out && i < left_out->cells.count; i++)
        if (query_series(engine, left_out->cells.items[i].series)->metric == metric)
            sum = cells_subtract(sum, left_out->cells.items[i].value);
    return sum;
}

/* What is left after the known parts is the rest, or if negative, heap that can't be resident. */
static void split_anonymous(struct rss_breakdown *parts, const struct profile *profile,
                            uint64_t end_ns, int64_t blocks)
{
    int64_t left = MAX(profile_level(profile, METRIC_RSS_ANONYMOUS, end_ns), 0);

    parts->has_parts = profile->has_metric[METRIC_RSS_STACKS];
    parts->stacks = MIN(MAX(profile_level(profile, METRIC_RSS_STACKS, end_ns), 0), left);
    left -= parts->stacks;
    parts->kept = MIN(MAX(profile_level(profile, METRIC_RSS_KEPT, end_ns), 0), left);
    left = cells_subtract(left - parts->kept, parts->heap);
    parts->untouched = MIN(left, 0);
    left = MAX(left, 0);
    parts->overhead = blocks > left / OVERHEAD_BYTES ? left : MAX(blocks, 0) * OVERHEAD_BYTES;
    parts->rest = left - parts->overhead;
    parts->other = cells_add(parts->rest, parts->stacks + parts->kept);
}

struct rss_breakdown rss_measure(const struct query_engine *engine)
{
    const struct profile *profile = engine->profile;
    /* In the tick of its exit a target can free its heap, but RSS can't be read again. */
    const struct slice *last = query_find_exit(engine);
    uint64_t end_ns = query_alive_until_ns(engine);
    struct heap_extent heap = profile_measure_heap(profile, (struct time_range){0, end_ns});
    int64_t anonymous = profile_level(profile, METRIC_RSS_ANONYMOUS, end_ns);
    struct rss_breakdown parts = {
        .is_before_exit = last != NULL,
        .heap = heap.end_bytes,
        .files = profile_level(profile, METRIC_RSS_FILES, end_ns),
        .shared = profile_level(profile, METRIC_RSS_SHARED, end_ns),
        .freed_since_peak = cells_subtract(heap.peak_bytes, heap.end_bytes),
        .mapped = sum_balances(engine, METRIC_MAPPED_BYTES, last),
    };

    parts.rss = cells_add(anonymous, cells_add(parts.files, parts.shared));
    if (profile->has_metric[METRIC_RSS] && profile->session.typed.mode != MODE_MERGED)
        parts.overlap = MIN(cells_subtract(profile_rss_bytes(profile, end_ns), parts.rss), 0);
    parts.rss = cells_add(parts.rss, parts.overlap);
    split_anonymous(&parts, profile, end_ns, sum_balances(engine, METRIC_LIVE_COUNT, last));
    return parts;
}
