#include "query/memory/leaks/leak_window.h"

#include <math.h>

enum {
    EDGE_FRACTION = 4, /* of the time, at most, for the start-up and likewise for the clean-up */
    NOTABLE_START_BYTES = 256 * 1024,
};

#define START_DONE_SHARE 0.95
#define CLEAN_UP_MARGIN 0.02

static struct time_range find_watched(const struct query_engine *engine)
{
    const struct profile *profile = engine->profile;
    enum metric_id metric =
        profile_has(profile, METRIC_OPEN_FDS) || profile_has(profile, METRIC_LIVE_COUNT)
            ? METRIC_LIVE_COUNT
            : METRIC_RSS;
    struct time_range range = engine->balances.sums.covered;
    const struct slice *slices = profile->slices.items;
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);

    while (end > first && !profile_measured_in(profile, metric, &slices[end - 1]))
        range.to_ns = slices[--end].start_ns;
    while (end > first && profile_measured_in(profile, metric, &slices[end - 1]))
        end--;
    if (end > first)
        range.from_ns = slices[end].start_ns;
    return range;
}

/* Clean-up is a fall from a late peak into the exit. RSS can't be read in the last tick. */
static uint64_t find_clean_up(const struct query_engine *engine, struct time_range watched)
{
    const struct profile *profile = engine->profile;
    const struct slice *last = query_find_exit(engine);
    uint64_t limit_ns = watched.to_ns - (watched.to_ns - watched.from_ns) / EDGE_FRACTION;

    if (!last || last->end_ns != watched.to_ns || last->start_ns < limit_ns)
        return watched.to_ns;

    uint64_t end_ns = last->start_ns;
    double height = 0; /* above the level at the start of the last tick */
    double peak = 0;

    for (const struct slice *slice = last;
         slice > profile->slices.items && slice[-1].start_ns >= limit_ns; slice--) {
        height -= (double)slice[-1].heap.to_end_bytes + (double)slice[-1].rss_change_bytes;
        if (height > peak * (1 + CLEAN_UP_MARGIN)) {
            peak = height;
            end_ns = slice[-1].start_ns;
        }
    }
    return end_ns;
}

static double sum_changes(const struct slice *first, const struct slice *end)
{
    double sum = 0;

    for (; first < end; first++)
        sum += (double)first->rss_change_bytes;
    return sum;
}

/* The first reading of RSS is no growth. Start-up is what RSS gains early on beyond its later rate.
 */
static uint64_t find_start_up_end(const struct profile *profile, struct time_range range)
{
    uint64_t early_ns = (range.to_ns - range.from_ns) / EDGE_FRACTION;
    const struct slice *slices = profile->slices.items;
    const struct slice *first = slices + profile_slice_at(profile, range.from_ns);
    const struct slice *later = slices + profile_slice_at(profile, range.from_ns + early_ns);
    const struct slice *end = slices + profile_slice_at(profile, range.to_ns);

    if (!profile->has_metric[METRIC_RSS] || later <= first || later >= end)
        return range.from_ns;
    first += first == slices;
    if (range.from_ns || profile->session.typed.mode != MODE_LAUNCHED)
        return first->start_ns;

    double rate = MAX(sum_changes(later, end), 0) / (double)(range.to_ns - later->start_ns);
    double usual = rate * (double)(later->start_ns - first->start_ns);
    double excess = sum_changes(first, later) - usual;

    for (double done = 0; excess > MAX(NOTABLE_START_BYTES, usual) && first < later &&
                          done < excess * START_DONE_SHARE;
         first++)
        done += (double)first->rss_change_bytes - rate * (double)(first->end_ns - first->start_ns);
    return first->start_ns;
}

/* A rise in the very last tick may yet prove brief, so it doesn't count if it is most of all. */
static uint64_t drop_last_spike(const struct profile *profile, struct time_range range)
{
    const struct slice *first = profile->slices.items + profile_slice_at(profile, range.from_ns);
    const struct slice *end = profile->slices.items + profile_slice_at(profile, range.to_ns);

    return end > first + 1 && (double)end[-1].rss_change_bytes > fabs(sum_changes(first, end - 1))
               ? end[-1].start_ns
               : range.to_ns;
}

struct leak_window leak_window_find(const struct query_engine *engine)
{
    struct leak_window window = {.watched = find_watched(engine)};

    window.range =
        (struct time_range){window.watched.from_ns, find_clean_up(engine, window.watched)};
    if (!engine->profile->slices.count)
        return window;
    window.range.from_ns = find_start_up_end(engine->profile, window.range);
    window.range.to_ns = drop_last_spike(engine->profile, window.range);
    return window;
}
