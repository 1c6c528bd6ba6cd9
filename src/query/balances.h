/* Each series' sum over everything before a time, with what the profile carried over. As that time
 * moves on, only the new slices are added. */
#ifndef DPROF_QUERY_BALANCES_H
#define DPROF_QUERY_BALANCES_H

#include "query/range_sums.h"

/* A zeroed structure is empty. */
struct balances {
    i64_vec values; /* by series; only those of memory mean anything */
    struct range_sums sums;
    i64_vec peak_values;
    struct range_sums peak_sums;
};

void balances_update(struct balances *balances, const struct profile *profile, uint64_t time_ns);
/* Returns the values at the highest point of the whole heap in the range, whichever threads or
 * stacks are then picked from it. They last until the next call. */
const int64_t *balances_at_peak(struct balances *balances, const struct profile *profile,
                                struct time_range range);
void balances_free(struct balances *balances);

#endif
