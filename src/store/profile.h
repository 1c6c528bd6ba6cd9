/* A recording in memory: its definitions, and its history as slices of cells.
 *
 * A slice starts as one tick. To stay under the memory cap, old slices merge and then the
 * lightest series fold into "[other]"; neither changes a total, even a function's. One thread uses
 * a profile. */
#ifndef DPROF_STORE_PROFILE_H
#define DPROF_STORE_PROFILE_H

#include "store/cells.h"
#include "store/metric.h"
#include "store/session.h"

#define PROFILE_DEFAULT_CAP_BYTES ((size_t)256 << 20)
#define PROFILE_NO_END UINT64_MAX

/* Times count from the start of the recording. A tick is in a range if it starts there. */
struct time_range {
    uint64_t from_ns;
    uint64_t to_ns;
};

#define TIME_RANGE_ALL ((struct time_range){0, PROFILE_NO_END})

struct slice {
    uint64_t start_ns;
    uint64_t end_ns;
    cell_vec cells;          /* in normal form */
    struct heap_change heap; /* that of the cells, as is the next */
    int64_t rss_change_bytes;
};

struct profile {
    struct catalog catalog;
    struct session session;
    VEC(struct slice) slices; /* in order of time */
    cell_vec carried;         /* levels and balances from before `kept`; each has its birth */
    size_t settled_count;     /* the first so many of those are in normal form: all, once there is a
                                 slice */
    i64_vec series_totals;    /* over all slices, for series that are sums */
    int64_t metric_totals[METRIC_COUNT];
    bool has_metric[METRIC_COUNT];
    struct time_range kept; /* ticks outside it are dropped as they arrive */
    uint64_t seen_end_ns;   /* the end of the last tick, kept or not */
    uint64_t tick_count;    /* of those added, so that a query can tell that nothing is new */
    bool is_complete;
    bool is_cut;        /* its source has ended without being complete */
    bool is_stats_only; /* it keeps only the metrics about the recording itself, and shrinks
                           silently */

    size_t cap_bytes;
    size_t history_bytes;
    uint64_t resolution_ns; /* what old slices were merged to; 0 if they never were */
    size_t renewed_bytes;   /* of the catalog, as this generation began */
    uint32_t generation;    /* changes when folding replaces the catalog, ids and strings */
};

void profile_init(struct profile *profile, size_t cap_bytes, struct time_range kept);
void profile_free(struct profile *profile);

/* Whether a cell of that metric, in a tick with that start, is to be kept. */
bool profile_wants(const struct profile *profile, uint32_t metric, uint64_t start_ns);
/* Whether the metric was collected. It can then still have no cells, and is 0. */
bool profile_has(const struct profile *profile, enum metric_id metric);
/* The same for either source alone: its own cells, or the kernel's waits. */
bool profile_has_exact(const struct profile *profile, enum metric_id metric);
bool profile_has_sampled(const struct profile *profile, enum metric_id metric);
/* Adds a tick that follows or continues the last. It reorders `cells`, and copies them. */
void profile_add_tick(struct profile *profile, uint64_t start_ns, uint64_t end_ns, cell_vec *cells);
/* Shrinks the profile if it is over its share of the cap. */
void profile_fit(struct profile *profile);
/* Drops the slices that start before then, and carries over what they hold. No query may follow
 * from an engine that has seen the profile before. */
void profile_forget_before(struct profile *profile, uint64_t time_ns);
/* The least total of any series that has more than 0, or else 0. */
int64_t profile_find_lightest(const struct profile *profile);
/* Says what shrinking has cost, unless it keeps only statistics. */
void profile_warn(struct profile *profile, const char *warning);
/* Recomputes the totals and `history_bytes`, after the slices were changed. */
void profile_recount(struct profile *profile);

/* The index of the first slice that starts at or after that time. */
size_t profile_slice_at(const struct profile *profile, uint64_t time_ns);
/* The time that the slices in a range really cover. */
struct time_range profile_covered(const struct profile *profile, struct time_range range);
/* Over all slices, for a series that is a sum. */
int64_t profile_total_of(const struct profile *profile, uint32_t series);
/* How much of the range the thread lived in. */
uint64_t profile_life_ns(const struct thread_def *thread, struct time_range range);
/* For a sum that has no thread, stack or object: its value in one slice, and in a range. */
int64_t profile_count_in(const struct profile *profile, enum metric_id metric,
                         const struct slice *slice);
int64_t profile_count(const struct profile *profile, enum metric_id metric,
                      struct time_range range);
/* The same over everything before that time, with what was carried over. */
int64_t profile_count_before(const struct profile *profile, enum metric_id metric,
                             uint64_t time_ns);
/* The time in which a metric was measured: without pauses, and for the hooks' while they were on.
 */
uint64_t profile_measured_in(const struct profile *profile, enum metric_id metric,
                             const struct slice *slice);
uint64_t profile_measured_ns(const struct profile *profile, enum metric_id metric,
                             struct time_range range);
/* The reading of a level that has no thread, stack or object, just before that time. */
int64_t profile_level(const struct profile *profile, enum metric_id metric, uint64_t time_ns);

/* The whole target's resident memory just before that time, with shared pages counted once. */
int64_t profile_rss_bytes(const struct profile *profile, uint64_t time_ns);
bool profile_has_several_processes(const struct profile *profile);

/* The whole target's heap in a range. Of equal peaks, the first counts. */
struct heap_extent {
    int64_t start_bytes;
    int64_t end_bytes;
    int64_t peak_bytes;
    size_t peak_slice; /* SIZE_MAX if the range has no slices */
};

struct heap_extent profile_measure_heap(const struct profile *profile, struct time_range range);

/* Takes the cells, in normal form, of a tick before the kept range. */
void profile_carry(struct profile *profile, uint64_t start_ms, const cell_vec *cells);
/* Brings all that was carried into normal form. */
void profile_carry_settle(struct profile *profile);

#endif
