/* Each series' sum over a range, with what never changes about the series. A query then reads these
 * in order, and not the cells. When a range only grows at its end, only the new slices are added.
 */
#ifndef DPROF_QUERY_RANGE_SUMS_H
#define DPROF_QUERY_RANGE_SUMS_H

#include "store/profile.h"

/* A zeroed structure is empty. */
struct range_sums {
    i64_vec values; /* by series, as are the next; only those of sums mean anything */
    byte_vec has_cell;
    u32_vec frames; /* the innermost of its stack */
    struct time_range covered;
    uint32_t generation;
    uint64_t tick_count;
    bool had_last_slice; /* which a later tick can continue */
};

void range_sums_update(struct range_sums *sums, const struct profile *profile,
                       struct time_range range);
void range_sums_free(struct range_sums *sums);

#endif
