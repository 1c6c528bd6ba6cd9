/* A query's value over time, for charts: an amount per nanosecond, or for a balance, the
 * amount itself. Where nothing was measured, a value is NAN. */
#ifndef DPROF_QUERY_HISTORY_TIMELINE_H
#define DPROF_QUERY_HISTORY_TIMELINE_H

#include "query/query.h"

struct timeline_point {
    uint64_t start_ns;
    uint64_t end_ns;
    double measured; /* the part of the slice that was no pause */
    double value;
};

struct timeline_mark {
    uint64_t time_ns;
    uint64_t number;
};

/* It is a copy, and outlasts changes to the profile. A zeroed timeline is empty. */
struct timeline {
    enum metric_id metric;
    VEC(struct timeline_point) points;
    VEC(struct timeline_mark) marks;
};

struct timeline_extremes {
    double minimum;
    double mean;
    double maximum;
};

/* The metric is the last query's, or CPU time. Time that was lost counts as CPU time too, unless
 * the query picks threads or stacks. */
void timeline_load(struct timeline *timeline, const struct query_engine *engine,
                   enum metric_id metric, struct time_range range);
/* The whole target's rate, of a metric that has cells of its own, or its live heap or RSS. */
void timeline_load_whole(struct timeline *timeline, const struct query_engine *engine,
                         enum metric_id metric, struct time_range range);
void timeline_load_marks(struct timeline *timeline, const struct profile *profile);
void timeline_free(struct timeline *timeline);

/* Splits a range into equal bins, and gives the mean of each, or for the peak the highest. */
void timeline_fill_bins(const struct timeline *timeline, struct time_range range, double *bins,
                        size_t count);
/* Over the slices that start in the range. */
struct timeline_extremes timeline_measure(const struct timeline *timeline, struct time_range range);
/* "97%" of a core or thread, "8 MiB/s", "212 MiB". */
struct label timeline_format(enum metric_id metric, double value);

/* What each of some threads did in each bin of a range. */
struct strip_bin {
    double states_ns[STATE_COUNT];
};

/* Returns `bin_count` bins for each thread in turn. The caller frees them. */
struct strip_bin *timeline_strips(const struct query_engine *engine, const uint32_t *threads,
                                  size_t thread_count, struct time_range range, size_t bin_count);

/* A slice's place among bins: it covers part of each from `first` up to `end`. */
struct bin_span {
    size_t first;
    size_t end;
    double from; /* in bins */
    double to;
};

struct bin_span timeline_span(struct time_range range, size_t bin_count, uint64_t start_ns,
                              uint64_t end_ns);
/* The part of the slice that lies in one of its bins. */
double timeline_span_share(struct bin_span span, size_t bin);

#endif
