/* Follows sums back through time, and gives each its shape and growth. */
#ifndef DPROF_QUERY_MEMORY_LEAKS_GROWTH_H
#define DPROF_QUERY_MEMORY_LEAKS_GROWTH_H

#include "query/memory/live/live_sums.h"

/* The sums are as they were at the end of the range, and `ids` is as from live_sums_gather. A sum
 * that has grown is placed at the stack that grew most. */
void growth_measure(const struct query_engine *engine, struct time_range range, live_sum_vec *sums,
                    const u32_vec *ids);

#endif
