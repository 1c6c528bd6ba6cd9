/* Samples the wake-ups that the target's threads make, through the tracepoint sched_waking.
 *
 * A tracepoint slows every wake-up on the machine for as long as it has any event. So on a target
 * that switches very often, the events are open only for a part of the time. */
#ifndef DPROF_SAMPLER_SCHED_WAKE_UPS_H
#define DPROF_SAMPLER_SCHED_WAKE_UPS_H

#include "sampler/sched/aim.h"
#include "sampler/sched/load.h"
#include "sampler/tracepoints/tracepoint.h"

struct wake_ups {
    struct thread_events events;
    struct offcpu_state *state;
    const struct sched_load *load;
    struct aim aim;
    struct tracepoint point;
    int keeper_fd;
    struct sched_credit credit;
    uint64_t switch_count; /* as last paid for */
    uint64_t closed_until_ns;
    uint64_t rest_ns; /* after the last window; 0 once a waker has been found since */

    /* The kernel's code for entering an interrupt: */
    bool has_looked_up;
    uint64_t interrupts_start;
    uint64_t interrupts_end;
};

/* Returns why wake-ups can't be seen, or NULL. */
const char *wake_ups_find_point(struct tracepoint *point, const struct perf_events *events);
/* The source and the stream of `events` must be set, and so must the next two members. If wake-ups
 * can't be seen, the sampler's `lack_of_wakers` says why. */
void wake_ups_init(struct wake_ups *wake_ups);
/* With a share of 0, no events are opened. */
void wake_ups_run(struct wake_ups *wake_ups, double share);
void wake_ups_handle(struct wake_ups *wake_ups, const struct stack_record *record,
                     uint64_t time_ns);
void wake_ups_close(struct wake_ups *wake_ups);

#endif
