#include "query/memory/leaks/shape.h"

enum {
    PARTS = 8,
    PART_BINS = SHAPE_BINS / PARTS,
    MIDDLE = PARTS / 2,
    OUTLIER_FACTOR = 4,
    LATE_GROWTH_FRACTION = 20,
    RISE_FRACTION = 100, /* of all growth; a bin with less counts as flat */
    JITTER_FRACTION = 4, /* of all growth, at most */
    START_BINS = 3,
    EVEN_GAP_BINS = 3,
};

#define MAX_GROWTH 1e18
#define LEAST_MOVE_FACTOR 1.25

/* The floors of the parts, and then the level at the end. */
static void find_part_floors(const struct track *track, double floors[PARTS + 1])
{
    for (size_t bin = 0; bin < SHAPE_BINS; bin++)
        if (bin % PART_BINS == 0 || (double)track->floors[bin] < floors[bin / PART_BINS])
            floors[bin / PART_BINS] = (double)track->floors[bin];
    floors[PARTS] = (double)track->end;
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
static bool stands_out(const struct track *track, const double floors[PARTS + 1],
                       const double steps[PARTS])
{
    double least = steps[1];
    double most = steps[1];

    for (size_t i = 2; i < PARTS - 1; i++) {
        least = MIN(least, steps[i]);
        most = MAX(most, steps[i]);
    }
    return floors[PARTS - 1] - floors[MIDDLE - 1] > 2 * track->deepest_fall || most <= 2.25 * least;
}

/* A jump at the start is the site's own start-up, and one at the end may yet prove brief. */
struct shape shape_find_steady(const struct track *track)
{
    double floors[PARTS + 1];
    double steps[PARTS];
    double sorted[PARTS];
    double growth = 0;

    find_part_floors(track, floors);
    if (floors[PARTS] <= floors[MIDDLE])
        return (struct shape){0};
    for (size_t i = 0; i < PARTS; i++)
        sorted[i] = steps[i] = floors[i + 1] - floors[i];
    qsort(sorted, PARTS, sizeof *sorted, compare_steps);

    double usual = sorted[MIDDLE - 1];

    if (usual <= 0 || sorted[0] < -usual / 2 || !still_grows(steps, usual) ||
        !stands_out(track, floors, steps))
        return (struct shape){0};
    for (size_t i = 0; i < PARTS; i++)
        growth += (!i || i == PARTS - 1) && steps[i] > OUTLIER_FACTOR * usual ? usual : steps[i];
    return (struct shape){SHAPE_STEADY, MIN(growth, MAX_GROWTH)};
}

/* Seen from close by, a sawtooth's ramp and the tail of a filling cache look like leaks too. */
struct shape shape_find_late(const struct track *track)
{
    struct shape shape = shape_find_steady(track);
    double floors[PARTS + 1];

    find_part_floors(track, floors);
    return shape.growth > 2 * track->deepest_fall &&
                   floors[PARTS] - floors[MIDDLE] >= 0.4 * shape.growth &&
                   shape.growth * LATE_GROWTH_FRACTION >= floors[PARTS]
               ? shape
               : (struct shape){0};
}

struct rises {
    size_t first;
    size_t last;
    size_t longest_gap;
    bool has_any;
};

/* A rise counts as far as no later floor takes it back, and up to `margin` below the last one. */
static struct rises find_rises(const struct track *track, double growth, double margin)
{
    struct rises rises = {0};
    double lasting = (double)track->floors[SHAPE_BINS - 1] - margin;

    for (size_t bin = SHAPE_BINS; bin--;) {
        double before = MIN(lasting, (double)(bin ? track->floors[bin - 1] : track->start));

        if ((lasting - before) * RISE_FRACTION > growth) {
            rises.longest_gap = rises.has_any ? MAX(rises.longest_gap, rises.first - bin) : 0;
            rises.last = rises.has_any ? rises.last : bin;
            rises.first = bin;
            rises.has_any = true;
        }
        lasting = before;
    }
    return rises;
}

/* While a buffer moves to a larger place, both are held. A tick may happen to end just then. */
static double find_settled_floor(const struct track *track, size_t bin, size_t brief_bins)
{
    double height = (double)track->floors[bin];
    double before = (double)(bin < brief_bins ? track->start : track->floors[bin - brief_bins]);
    double after =
        (double)(bin + brief_bins < SHAPE_BINS ? track->floors[bin + brief_bins] : track->end);

    return after >= before * LEAST_MOVE_FACTOR && height < 2 * after ? MIN(height, after) : height;
}

static double find_deepest_lasting_fall(const struct track *track, size_t brief_bins)
{
    double highest = (double)track->start;
    double fall = 0;

    for (size_t bin = 0; bin < SHAPE_BINS; bin++) {
        highest = MAX(highest, find_settled_floor(track, bin, brief_bins));
        fall = MAX(fall, highest - (double)track->floors[bin]);
    }
    return fall;
}

/* A buffer that doubles waits twice as long each time, so only a longer rest is an end. The floors
 * of a full cache jitter, which is no rise if they came that near to their level early on. */
struct shape shape_find_uneven(const struct track *track, size_t brief_bins)
{
    double lasting = (double)track->floors[SHAPE_BINS - 1] - (double)track->start;
    double jitter = 2 * find_deepest_lasting_fall(track, brief_bins);
    struct rises rises = find_rises(track, lasting, MIN(jitter, lasting / JITTER_FRACTION));
    bool has_settled = jitter * RISE_FRACTION > lasting && rises.last < SHAPE_BINS / 2;

    if (!has_settled)
        rises = find_rises(track, lasting, 0);

    bool has_ended = has_settled || (SHAPE_BINS - 1 - rises.last) * 2 > rises.longest_gap * 5 + 4;
    bool is_once = rises.last - rises.first <= brief_bins;

    if (!rises.has_any || lasting <= jitter)
        return (struct shape){0};
    if (has_ended || is_once)
        return (struct shape){rises.first < START_BINS + brief_bins / 2 ? SHAPE_WARM_UP
                              : is_once                                 ? SHAPE_ONCE
                                                                        : SHAPE_ENDED,
                              MIN(lasting, MAX_GROWTH)};
    return (struct shape){rises.longest_gap <= EVEN_GAP_BINS ? SHAPE_STEADY : SHAPE_STEPS,
                          MIN((double)track->end - (double)track->start, MAX_GROWTH)};
}
