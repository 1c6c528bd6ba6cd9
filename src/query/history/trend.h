/* How each of a few rows went over the range of the last query. */
#ifndef DPROF_QUERY_HISTORY_TREND_H
#define DPROF_QUERY_HISTORY_TREND_H

#include "query/table/table.h"

enum {
    TREND_BINS = 8,
};

/* From 0 to 1 at the row's own peak, or below 0 where nothing was measured. */
struct trend {
    double bins[TREND_BINS];
};

/* The series that count toward the same rows. */
struct trend_group {
    uint64_t bits;
    double sum;
};

/* A zeroed structure is ready. */
struct trends {
    VEC(struct trend) rows;
    struct row_marks marks;
    VEC(struct trend_group) groups; /* the first counts toward no row */
    u32_vec group_of_series;
    u32_vec touched; /* the groups of a slice's cells, and their values */
    i64_vec values;
};

/* For `count` of the table's rows from `first` on. The view must have `mark`. */
void trends_measure(struct trends *trends, const struct query_engine *engine,
                    const struct table *table, size_t first, size_t count);
void trends_free(struct trends *trends);

#endif
