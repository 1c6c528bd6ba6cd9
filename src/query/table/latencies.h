/* The least, the usual and the longest times of groups of series, from their distributions. */
#ifndef DPROF_QUERY_TABLE_LATENCIES_H
#define DPROF_QUERY_TABLE_LATENCIES_H

#include "query/query.h"

struct latencies {
    int64_t count;
    int64_t min_ns;
    int64_t median_ns;
    int64_t p99_ns;
    int64_t max_ns;
};

/* `ids` has, by series, one more than the index of its group, or 0. Returns the groups' figures for
 * that metric in the last query's range. The caller frees them. */
struct latencies *latencies_measure(const struct query_engine *engine, enum metric_id metric,
                                    const u32_vec *ids, size_t count);

#endif
