/* Gaps in memory: the heap that the hooks saw, against the resident memory that the kernel counted.
 * Only anonymous memory is compared, since shared memory has dprof's own buffers. */
#include "query/unseen/gap.h"

#include "query/memory/leaks/leaks.h"
#include "query/memory/parts.h"
#include "query/memory/rss.h"

enum {
    PARTS = 4,
    MAX_HALVINGS = 6,
    STEADY_BYTES = 512 << 10,
    STEADY_FRACTION = 50, /* of all anonymous memory, as are the next fractions */
    JUMP_BYTES = 4 << 20,
    JUMP_FRACTION = 4,
    FOREIGN_BYTES = 16 << 20,
    FOREIGN_FRACTION = 2,
    BLOCK_OVERHEAD_BYTES = 32, /* at most, for the smallest blocks */
};

struct growth {
    struct time_range range;
    int64_t from_bytes;
    int64_t to_bytes;
    bool is_steady;
};

/* As for leaks, the least in each part counts, so that what comes and goes doesn't. */
static struct growth measure_growth(const struct profile *profile, struct time_range range)
{
    uint32_t series = catalog_find(&profile->catalog, TABLE_SERIES,
                                   &(struct series_def){.metric = METRIC_RSS_ANONYMOUS});
    int64_t level = profile_level(profile, METRIC_RSS_ANONYMOUS, range.from_ns);
    struct growth growth = {.range = range, .from_bytes = level};
    size_t next = profile_slice_at(profile, range.from_ns);
    int64_t floors[PARTS + 1];
    size_t rises = 0;

    for (size_t part = 0; part < PARTS; part++) {
        size_t end = profile_slice_at(profile, range.from_ns + (range.to_ns - range.from_ns) /
                                                                   PARTS * (part + 1));

        for (floors[part] = level; next < end; next++) {
            const struct cell *cell = cells_find(&profile->slices.items[next].cells, series);

            level = cell ? cell->value : level;
            floors[part] = MIN(floors[part], level);
        }
    }
    floors[PARTS] = growth.to_bytes = level;

    int64_t least_step = cells_subtract(level, growth.from_bytes) / PARTS / PARTS;

    for (size_t part = 0; part < PARTS; part++)
        rises += cells_subtract(floors[part + 1], floors[part]) > least_step;
    growth.is_steady = rises >= PARTS - 1;
    return growth;
}

/* What the heap can have added to RSS in that time. */
static double explain_by_heap(const struct gap_search *search, struct time_range range)
{
    const struct profile *profile = search->engine->profile;
    struct heap_extent heap = profile_measure_heap(profile, range);
    double blocks = 0;

    for (size_t i = profile_slice_at(profile, range.from_ns);
         i < profile_slice_at(profile, range.to_ns); i++) {
        const cell_vec *cells = &profile->slices.items[i].cells;

        for (size_t j = 0; j < cells->count; j++)
            if (catalog_series(&profile->catalog, cells->items[j].series)->metric ==
                METRIC_LIVE_COUNT)
                blocks += (double)cells->items[j].value;
    }
    return (double)heap.peak_bytes - (double)heap.start_bytes +
           MAX(blocks, 0) * BLOCK_OVERHEAD_BYTES;
}

static double explain_by_suspects(const struct gap_search *search, struct time_range range)
{
    AUTO_FREE u32_vec ids = {0};
    AUTO_FREE live_sum_vec suspects = leaks_find(search->engine, &ids).suspects;
    double bytes = 0;

    vec_for_each (const struct live_sum, suspect, &suspects)
        if (live_sum_unit(suspect) == UNIT_BYTES && suspect->growth)
            bytes += (double)suspect->growth *
                     MIN((double)(range.to_ns - range.from_ns) / (double)suspect->growing_ns, 1) *
                     (1 + BLOCK_OVERHEAD_BYTES * (double)suspect->count /
                              (double)MAX(suspect->bytes, 1));
    return bytes;
}

/* Returns whether it has found a gap. A filter leaves out suspects, so then only the heap counts.
 */
static bool check_growth_in(const struct gap_search *search, struct time_range range,
                            bool counts_jumps)
{
    const struct query_filter *only = &search->engine->query.only;
    struct growth growth = measure_growth(search->engine->profile, range);
    int64_t bytes = cells_subtract(growth.to_bytes, growth.from_bytes);
    bool is_steady =
        growth.is_steady && bytes >= MAX(STEADY_BYTES, growth.to_bytes / STEADY_FRACTION);

    if (!growth.from_bytes ||
        !(is_steady || (counts_jumps && bytes >= MAX(JUMP_BYTES, growth.to_bytes / JUMP_FRACTION))))
        return false;

    bool is_off_heap = (double)bytes > 2 * explain_by_heap(search, range);

    if (!is_off_heap &&
        (!is_steady || !(search->aspects & ASPECT_LEAKS) || query_is_filtered(only) ||
         (double)bytes <= 2 * explain_by_suspects(search, range)))
        return false;
    unseen_add(search, GAP_HIDDEN, "RSS grew%s by %s in the last %s, %s.",
               is_steady ? " steadily" : "", units_format(UNIT_BYTES, bytes).text,
               units_format(UNIT_NS, (int64_t)(range.to_ns - range.from_ns)).text,
               is_off_heap
                   ? "mostly not by new blocks on the heap, but by mappings or by first "
                     "writes to older memory"
                   : "and no suspect explains most of that; Heap growth shows where it went");
    return true;
}

/* A start's growth is over within the first half, and shorter windows find what began late. */
static bool check_growth(const struct gap_search *search)
{
    struct time_range examined = leak_window_find(search->engine).watched;
    uint64_t end_ns = MIN(examined.to_ns, query_alive_until_ns(search->engine));
    uint64_t window_ns = examined.to_ns - examined.from_ns;

    for (int halvings = 0; halvings <= MAX_HALVINGS && window_ns >= LEAK_WINDOW_LEAST_NS;
         halvings++, window_ns /= 2)
        if (end_ns > examined.to_ns - window_ns / 2 &&
            check_growth_in(search, (struct time_range){examined.to_ns - window_ns / 2, end_ns},
                            !halvings))
            return true;
    return false;
}

static void check_rss(const struct gap_search *search)
{
    struct rss_breakdown found = rss_measure(search->engine);
    int64_t anonymous = cells_subtract(found.rss, cells_add(found.files, found.shared));
    int64_t foreign = cells_subtract(found.rest, MAX(found.freed_since_peak - found.kept, 0));

    if (foreign >= MAX(FOREIGN_BYTES, anonymous / FOREIGN_FRACTION))
        unseen_add(search, search->aspects & ASPECT_LEAKS ? GAP_BLUR : GAP_HIDDEN,
                   "%s of the %s of RSS is anonymous memory outside the heap that the hooks see.",
                   units_format(UNIT_BYTES, foreign).text,
                   units_format(UNIT_BYTES, found.rss).text);
}

static void add_notes(const struct gap_search *search)
{
    const struct query *query = &search->engine->query;

    if (search->is_for_summary)
        return;
    if (metric_get(query->metric)->is_peak && query_is_filtered(&query->only))
        unseen_add(
            search, GAP_NOTE,
            "This is what the filtered stacks held at the whole heap's peak, not their own peak.");
}

void memory_find_gaps(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    bool is_of_held = search->aspects & ASPECT_HELD;
    int64_t estimated = is_of_held
                            ? search->overview.estimated
                            : profile_count(engine->profile, METRIC_ESTIMATED, engine->query.range);
    bool has_unexplained_row =
        (search->aspects & ASPECT_LEAKS) && profile_has(engine->profile, METRIC_RSS);

    leaks_find_gaps(search);
    if (!(search->aspects & ASPECT_HEAP))
        return;
    if (is_of_held && engine->profile->has_metric[METRIC_RSS_ANONYMOUS] &&
        (has_unexplained_row || !check_growth(search)))
        check_rss(search);
    if (estimated)
        unseen_add(search, GAP_BLUR,
                   "Heap figures with ~ are estimates: %s allocations got no stack of their own; "
                   "--exact takes them all.",
                   units_format(UNIT_COUNT, estimated).text);
    add_notes(search);
}
