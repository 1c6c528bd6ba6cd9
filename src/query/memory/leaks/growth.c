#include "query/memory/leaks/growth.h"

#include "query/memory/leaks/leak_window.h"
#include "query/memory/leaks/shape.h"
#include "query/memory/live/sites.h"

enum {
    MAX_HALVINGS = 6,
    LEAST_BYTES = 256, /* a sum with less can't have grown by enough to matter */
};

#define BRIEF_NS (NS_PER_S / 2)
#define LATE_SHARE 0.8 /* of a sum's growth, for it to be called a late leak */

/* One sum's level, followed back in time from the end. */
struct follower {
    struct live_sum *sum;
    struct track track; /* its `start` is the level at the present time */
    int64_t lowest;     /* since then */
    int64_t most_gain;
};

struct search {
    const struct query_engine *engine;
    struct sites sites;
    uint64_t end_ns;
    VEC(struct follower) followers; /* the first stands for all that aren't followed */
    u32_vec places;                 /* by series: its follower */
    /* By series: */
    i64_vec gains;      /* over the window */
    i64_vec late_gains; /* over its second half */
};

static int64_t level_of(const struct live_sum *sum)
{
    return live_sum_unit(sum) == UNIT_BYTES ? sum->bytes : sum->count;
}

static uint32_t place_of(const struct search *search, struct cell cell)
{
    return cell.series < search->places.count ? search->places.items[cell.series] : 0;
}

static void undo_slice(struct search *search, const cell_vec *cells, size_t bin)
{
    vec_for_each_value (struct cell, cell, cells) {
        struct track *track = &search->followers.items[place_of(search, cell)].track;

        if (!place_of(search, cell))
            continue;
        track->start = cells_subtract(track->start, cell.value);
        cells_add_to(&search->gains.items[cell.series], cell.value);
        if (bin >= SHAPE_BINS / 2)
            cells_add_to(&search->late_gains.items[cell.series], cell.value);
    }
    vec_for_each_value (struct cell, cell, cells) {
        struct follower *follower = &search->followers.items[place_of(search, cell)];
        struct track *track = &follower->track;

        track->floors[bin] = MIN(track->floors[bin], track->start);
        follower->lowest = MIN(follower->lowest, track->start);
        track->deepest_fall =
            MAX(track->deepest_fall, (double)track->start - (double)follower->lowest);
    }
}

static void find_floors(struct search *search, uint64_t window_ns)
{
    const struct profile *profile = search->engine->profile;
    size_t next = profile_slice_at(profile, search->end_ns);

    vec_reset(&search->gains, search->places.count);
    vec_reset(&search->late_gains, search->places.count);
    vec_for_each (struct follower, follower, &search->followers) {
        follower->track.start = follower->lowest = follower->track.end;
        follower->most_gain = 0;
    }
    for (size_t bin = SHAPE_BINS; bin--;) {
        size_t first =
            profile_slice_at(profile, search->end_ns - window_ns + window_ns * bin / SHAPE_BINS);

        vec_for_each (struct follower, follower, &search->followers)
            follower->track.floors[bin] = follower->track.start;
        while (next > first)
            undo_slice(search, &profile->slices.items[--next].cells, bin);
    }
}

static void place_sums(struct search *search, uint64_t window_ns)
{
    const struct query_engine *engine = search->engine;

    for (uint32_t series = 1; series < search->places.count; series++) {
        struct follower *follower = &search->followers.items[search->places.items[series]];
        struct live_sum *sum = follower->sum;

        if (!sum || sum->growing_ns != window_ns)
            continue;

        int64_t gain =
            (sum->shape == SHAPE_STEADY ? search->late_gains : search->gains).items[series];

        if (gain > follower->most_gain) {
            follower->most_gain = gain;
            live_sum_place(sum, engine, series, sites_of_series(&search->sites, engine, series));
        }
    }
}

/* The whole window describes a sum, unless a shorter one shows that its growth began late. */
static void examine(struct follower *follower, uint64_t window_ns, uint64_t whole_ns)
{
    struct live_sum *sum = follower->sum;
    const struct track *track = &follower->track;
    struct shape shape = window_ns == whole_ns ? shape_find_steady(track) : shape_find_late(track);
    bool is_even = shape.growth >= 1;

    if (sum->is_even ||
        (is_even && sum->shape != SHAPE_WARM_UP && shape.growth < (double)sum->growth * LATE_SHARE))
        return;
    if (!is_even && window_ns == whole_ns)
        shape = shape_find_uneven(track, MAX(BRIEF_NS * SHAPE_BINS / window_ns, 2));
    if (shape.growth < 1)
        return;
    sum->is_even = is_even;
    sum->shape = shape.kind;
    sum->growth = (int64_t)shape.growth;
    sum->growing_ns = window_ns;
}

static void choose_followers(struct search *search, live_sum_vec *sums, const u32_vec *ids)
{
    AUTO_FREE uint32_t *places = memory_zeroed(sums->count + 1, sizeof *places);

    vec_resize(&search->followers, 1);
    vec_for_each (struct live_sum, sum, sums) {
        if (level_of(sum) < (live_sum_unit(sum) == UNIT_BYTES ? LEAST_BYTES : 1))
            continue;
        places[sum - sums->items + 1] = (uint32_t)search->followers.count;
        vec_push(&search->followers, (struct follower){.sum = sum, .track.end = level_of(sum)});
    }
    vec_resize(&search->places, ids->count);
    for (uint32_t series = 1; series < ids->count; series++)
        if (live_sum_is_measured_by(query_series(search->engine, series)->metric))
            search->places.items[series] = places[ids->items[series]];
}

void growth_measure(const struct query_engine *engine, struct time_range range, live_sum_vec *sums,
                    const u32_vec *ids)
{
    struct search search = {.engine = engine, .end_ns = range.to_ns};
    uint64_t whole_ns = range.to_ns - range.from_ns;
    uint64_t window_ns = whole_ns;

    sites_init(&search.sites, engine);
    choose_followers(&search, sums, ids);
    for (int halvings = 0; search.followers.count > 1 && halvings <= MAX_HALVINGS &&
                           window_ns >= (halvings ? LEAK_WINDOW_LEAST_NS : 1);
         halvings++, window_ns /= 2) {
        find_floors(&search, window_ns);
        for (size_t i = 1; i < search.followers.count; i++)
            examine(&search.followers.items[i], window_ns, whole_ns);
        place_sums(&search, window_ns);
    }
    sites_free(&search.sites);
    vec_free(&search.followers);
    vec_free(&search.places);
    vec_free(&search.gains);
    vec_free(&search.late_gains);
}
