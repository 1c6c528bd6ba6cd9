/* The figures that head a screen or a report: how much was measured, and how well. */
#ifndef DPROF_QUERY_OVERVIEW_H
#define DPROF_QUERY_OVERVIEW_H

#include "query/query.h"

struct overview {
    struct time_range covered;
    /* Over the range, for all threads: */
    int64_t samples;
    int64_t lost;
    int64_t truncated;
    /* At its end: */
    int64_t rate_hz;
    int64_t threads;
    int64_t uncovered_threads;
};

struct overview overview_measure(const struct profile *profile, struct time_range range);

/* Samples aren't counted by thread or stack, so for a narrowed query it says "in all". */
struct label overview_describe_samples(const struct overview *overview, const struct query *query);
/* Why a query has no rows. */
const char *overview_explain_emptiness(const struct query *query);
/* "1,996 lost (40.0%), 2.1% truncated" and the like; empty if all is well. The caller frees it. */
char *overview_describe_flaws(const struct overview *overview);

/* Splits a range into equal bins, and gives the last query's amount per nanosecond in each: for CPU
 * time, the cores in use. Time that was lost counts too if the query picks no thread or stack. A
 * bin without data gets a negative value. */
void overview_chart(const struct query_engine *engine, const struct query *query,
                    struct time_range range, double *bins, size_t bin_count);

#endif
