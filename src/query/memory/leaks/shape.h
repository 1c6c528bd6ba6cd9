/* Tells growth from a level that only comes and goes.
 *
 * A window of time is cut into bins, and each has a floor: the least that was held in it. Floors
 * ignore whatever is brief. */
#ifndef DPROF_QUERY_MEMORY_LEAKS_SHAPE_H
#define DPROF_QUERY_MEMORY_LEAKS_SHAPE_H

#include "query/memory/live/live_sums.h"

enum {
    SHAPE_BINS = 64,
};

struct track {
    int64_t start; /* the level as the window starts */
    int64_t floors[SHAPE_BINS];
    int64_t end;
    double deepest_fall; /* from any level to a later one, however brief */
};

struct shape {
    enum growth_shape kind;
    double growth;
};

/* Growth in most parts of the window, and up to its end. The second is for a window that was cut
 * from the end of a longer one. */
struct shape shape_find_steady(const struct track *track);
struct shape shape_find_late(const struct track *track);
/* Any other rise that has lasted. A rise that takes at most `brief_bins` is a single step. */
struct shape shape_find_uneven(const struct track *track, size_t brief_bins);

#endif
