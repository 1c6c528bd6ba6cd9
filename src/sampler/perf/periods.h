/* The sampling period of each perf event, and so the weight of its samples.
 *
 * The kernel samples at even intervals, and work of the same period would always be found at the
 * same point. So each event gets a period of its own, at random and near the nominal one, and a
 * busy event gets a new one several times a second. An inherited event can't be changed, and keeps
 * the period that its original had when the thread started. */
#ifndef DPROF_SAMPLER_PERF_PERIODS_H
#define DPROF_SAMPLER_PERF_PERIODS_H

#include "base/map.h"
#include "base/vec.h"

/* An event that dprof has opened. */
struct event_origin {
    uint32_t set;
    int fd; /* -1 once it is closed */
    uint32_t period_ns;
    uint32_t earlier_period_ns;
    uint64_t changed_ns;
    uint32_t sample_count; /* since then */
    uint32_t carried_ns;   /* the part of a period that the change threw away */
};

/* A zeroed one is empty. */
struct perf_periods {
    VEC(struct event_origin) origins;
    struct map numbers; /* from an event's id to its place in `origins`, from 1 */
    u32_vec stale;      /* the places of those whose period is to change */
    uint64_t due_ns;
    uint64_t random;
};

void perf_periods_free(struct perf_periods *periods);

uint32_t perf_periods_draw(struct perf_periods *periods, uint64_t nominal_ns);
/* The longest that a draw can give. */
uint64_t perf_periods_longest_ns(uint64_t nominal_ns);

void perf_periods_add(struct perf_periods *periods, uint64_t id, struct event_origin origin);
/* The events of the sets from `first_set` to `last_set` have been closed. */
void perf_periods_retire(struct perf_periods *periods, uint32_t first_set, uint32_t last_set);
/* NULL for an id that wasn't added. Valid until the next is. */
struct event_origin *perf_periods_find(const struct perf_periods *periods, uint64_t id);
/* For a sample of the event itself. One of an inherited copy states its own period. */
uint64_t perf_periods_weigh(struct perf_periods *periods, struct event_origin *origin,
                            uint64_t time_ns);

/* When there are periods to change, or UINT64_MAX. */
uint64_t perf_periods_due_ns(const struct perf_periods *periods);
/* Changes them, if that is due. */
void perf_periods_vary(struct perf_periods *periods, uint64_t nominal_ns);

#endif
