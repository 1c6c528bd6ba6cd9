/* Leak suspects: sites whose live allocations have grown steadily, and still do.
 *
 * A window of time is cut into eight parts, and each part has a floor: the least that the site held
 * in it. Floors ignore what comes and goes, and the median of their steps ignores a single jump. */
#ifndef DPROF_QUERY_MEMORY_LEAKS_H
#define DPROF_QUERY_MEMORY_LEAKS_H

#include "base/clock.h"
#include "query/memory/live_sums.h"

#define LEAKS_MIN_WINDOW_NS (2 * NS_PER_S)

/* Looks at all of the profile up to the end of the last query's range. The suspects come in the
 * order of their rank, and `ids` is as for live_sums_gather. */
live_sum_vec leaks_find(const struct query_engine *engine, u32_vec *ids);
/* The time that it looks at: the latest in which the hooks were on, and not paused. */
struct time_range leaks_find_range(const struct query_engine *engine);

#endif
