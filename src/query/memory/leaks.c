#include "query/memory/leaks.h"

#include "query/memory/sites.h"

enum {
    PARTS = 8,
    MIDDLE = PARTS / 2,
    MAX_HALVINGS = 6,
    OUTLIER_FACTOR = 4,
    LATE_GROWTH_FRACTION = 20,
    BYTES_PER_HANDLE = 64 * 1024, /* what a descriptor or a thread weighs in the ranking */
};

/* One site's level, followed back in time from the end. */
struct track {
    int64_t level;
    int64_t floors[PARTS + 1]; /* the last is the level at the end */
    int64_t lowest;            /* since the present time */
    double deepest_fall;       /* from any earlier level to a later one */
};

struct search {
    const struct query_engine *engine;
    live_sum_vec sums;
    struct track *tracks; /* by sum id */
    u32_vec ids;          /* by series: the sum whose level it adds to, or 0 */
    i64_vec gains;        /* by series, over the second half of the window */
    struct time_range all;
};

static int64_t level_of(const struct live_sum *sum)
{
    return live_sum_unit(sum) == UNIT_BYTES ? sum->bytes : sum->count;
}

static uint32_t id_of(const struct search *search, struct cell cell)
{
    return cell.series < search->ids.count ? search->ids.items[cell.series] : 0;
}

static void undo_slice(struct search *search, const cell_vec *cells, size_t part)
{
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        uint32_t id = id_of(search, cell);

        if (!id)
            continue;
        search->tracks[id].level = cells_subtract(search->tracks[id].level, cell.value);
        if (part >= MIDDLE)
            cells_add_to(&search->gains.items[cell.series], cell.value);
    }
    for (size_t i = 0; i < cells->count; i++) {
        struct track *track = &search->tracks[id_of(search, cells->items[i])];

        track->floors[part] = MIN(track->floors[part], track->level);
        track->lowest = MIN(track->lowest, track->level);
        track->deepest_fall =
            MAX(track->deepest_fall, (double)track->level - (double)track->lowest);
    }
}

static void find_floors(struct search *search, uint64_t window_ns)
{
    const struct profile *profile = search->engine->profile;
    size_t next = profile_slice_at(profile, search->all.to_ns);

    vec_reset(&search->gains, search->ids.count);
    for (size_t id = 1; id <= search->sums.count; id++) {
        struct track *track = &search->tracks[id];

        track->level = track->lowest = track->floors[PARTS] = level_of(&search->sums.items[id - 1]);
    }
    for (size_t part = PARTS; part--;) {
        size_t first =
            profile_slice_at(profile, search->all.to_ns - window_ns + window_ns * part / PARTS);

        for (size_t id = 1; id <= search->sums.count; id++)
            search->tracks[id].floors[part] = search->tracks[id].level;
        while (next > first)
            undo_slice(search, &profile->slices.items[--next].cells, part);
    }
}

static int compare_steps(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/* A leak of one block now and then can skip the last part, as it has skipped others. */
static bool still_grows(const double steps[PARTS], double usual)
{
    bool has_gaps = false;

    for (size_t i = 1; i + 2 < PARTS; i++)
        has_gaps |= steps[i] <= 0 && steps[i - 1] > 0;
    return (steps[PARTS - 1] * OUTLIER_FACTOR >= usual || has_gaps) &&
           steps[PARTS - 1] + steps[PARTS - 2] >= usual * 0.75;
}

/* A full cache's floor drifts up and down. So late growth must either outdo every fall, or be even,
 * as under a sawtooth, of which a part has one tooth more or less. The last step doesn't count,
 * since it ends at a level and not at a floor. */
static bool stands_out(const struct track *track, const double steps[PARTS])
{
    double late_growth = (double)track->floors[PARTS - 1] - (double)track->floors[MIDDLE - 1];
    double least = steps[1];
    double most = steps[1];

    for (size_t i = 2; i < PARTS - 1; i++) {
        least = MIN(least, steps[i]);
        most = MAX(most, steps[i]);
    }
    return late_growth > 2 * track->deepest_fall || most <= 2.25 * least;
}

/* What the floor gained without its jumps, or 0 unless it rose in most parts and still rises. */
static double measure_growth(const struct track *track)
{
    double steps[PARTS];
    double sorted[PARTS];
    double growth = 0;

    if (track->floors[PARTS] <= track->floors[MIDDLE])
        return 0;
    for (size_t i = 0; i < PARTS; i++)
        sorted[i] = steps[i] = (double)track->floors[i + 1] - (double)track->floors[i];
    qsort(sorted, PARTS, sizeof *sorted, compare_steps);

    double usual = sorted[MIDDLE - 1];

    if (usual <= 0 || sorted[0] < -usual / 2 || !still_grows(steps, usual) ||
        !stands_out(track, steps))
        return 0;
    for (size_t i = 0; i < PARTS; i++)
        growth += steps[i] > OUTLIER_FACTOR * usual ? usual : steps[i];
    return MIN(growth, 1e18);
}

/* Seen from close by, a sawtooth's ramp and the tail of a filling cache look like leaks too. */
static bool is_late_leak(const struct track *track, double growth)
{
    double second_half = (double)track->floors[PARTS] - (double)track->floors[MIDDLE];

    return growth > 2 * track->deepest_fall && second_half >= 0.4 * growth &&
           growth * LATE_GROWTH_FRACTION >= (double)track->floors[PARTS];
}

/* Gives each new suspect the stack that grew most. */
static void place_suspects(struct search *search, struct sites *sites, uint64_t window_ns)
{
    AUTO_FREE int64_t *best = memory_zeroed(search->sums.count + 1, sizeof *best);

    for (uint32_t series = 1; series < search->ids.count; series++) {
        uint32_t id = search->ids.items[series];

        if (id && search->sums.items[id - 1].growing_ns == window_ns &&
            search->gains.items[series] > best[id]) {
            best[id] = search->gains.items[series];
            live_sum_place(&search->sums.items[id - 1], search->engine, series,
                           sites_find(sites, search->engine->series_nodes.items[series]));
        }
    }
}

/* The longest window that shows a leak describes it. Shorter ones find those that began late. */
static void examine(struct search *search)
{
    uint64_t window_ns = search->all.to_ns - search->all.from_ns;
    struct sites sites;

    sites_init(&sites, search->engine);
    for (int halvings = 0; halvings <= MAX_HALVINGS && window_ns >= LEAKS_MIN_WINDOW_NS;
         halvings++, window_ns /= 2) {
        find_floors(search, window_ns);
        for (size_t i = 0; i < search->sums.count; i++) {
            struct live_sum *sum = &search->sums.items[i];
            double growth = sum->growing_ns ? 0 : measure_growth(&search->tracks[i + 1]);

            if (growth >= 1 && (!halvings || is_late_leak(&search->tracks[i + 1], growth))) {
                sum->growth = (int64_t)growth;
                sum->growing_ns = window_ns;
            }
        }
        place_suspects(search, &sites, window_ns);
    }
    sites_free(&sites);
}

static double weigh(const struct live_sum *sum)
{
    return (double)sum->growth * (live_sum_unit(sum) == UNIT_BYTES ? 1 : BYTES_PER_HANDLE);
}

static int compare_suspects(const void *left_item, const void *right_item)
{
    const struct live_sum *left = left_item;
    const struct live_sum *right = right_item;
    int order = COMPARE(weigh(right), weigh(left));

    return order ? order : COMPARE(left->key, right->key);
}

static void rank_suspects(live_sum_vec *sums)
{
    size_t kept = 0;

    for (size_t i = 0; i < sums->count; i++)
        if (sums->items[i].growing_ns)
            sums->items[kept++] = sums->items[i];
    sums->count = kept;
    vec_sort(sums, compare_suspects);
}

struct time_range leaks_find_range(const struct query_engine *engine)
{
    const struct profile *profile = engine->profile;
    struct time_range range = engine->balances.sums.covered;
    const struct slice *slices = profile->slices.items;
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);

    while (end > first && !profile_measured_in(profile, METRIC_LIVE_COUNT, &slices[end - 1]))
        range.to_ns = slices[--end].start_ns;
    while (end > first && profile_measured_in(profile, METRIC_LIVE_COUNT, &slices[end - 1]))
        end--;
    if (end > first)
        range.from_ns = slices[end].start_ns;
    return range;
}

live_sum_vec leaks_find(const struct query_engine *engine, u32_vec *ids)
{
    struct search search = {.engine = engine,
                            .sums = live_sums_gather(engine, LIVE_BY_SITE, ids),
                            .all = leaks_find_range(engine)};

    search.tracks = memory_zeroed(search.sums.count + 1, sizeof *search.tracks);
    vec_resize(&search.ids, ids->count);
    for (uint32_t series = 1; series < ids->count; series++) {
        uint32_t id = ids->items[series];

        if (id && level_of(&search.sums.items[id - 1]) > 0 &&
            live_sum_is_measured_by(query_series(engine, series)->metric))
            search.ids.items[series] = id;
    }
    examine(&search);
    rank_suspects(&search.sums);
    free(search.tracks);
    vec_free(&search.ids);
    vec_free(&search.gains);
    return search.sums;
}
