/* Catches the wake-up that ends one long wait, while others are too many to sample each.
 *
 * Each thread whose samples have gaps gets a further event. Its filter names the waiter, and it
 * turns itself off after one sample. */
#ifndef DPROF_SAMPLER_SCHED_AIM_H
#define DPROF_SAMPLER_SCHED_AIM_H

#include "sampler/per_thread/thread_events.h"

/* A zeroed one is at nothing. */
struct aim {
    event_fds fds;
    pid_t tid;         /* of the waiter, or 0 */
    uint64_t since_ns; /* of its wait */
    uint64_t opened_ns;
    uint64_t next_search_ns;
};

/* Follows the waits. Returns how many descriptors it has opened. */
size_t aim_run(struct aim *aim, const struct thread_events *events, uint64_t now_ns);
/* Whether that is the wake-up that it was for. */
bool aim_take(struct aim *aim, pid_t woken_tid, uint64_t time_ns);
void aim_close(struct aim *aim, const struct thread_events *events);

#endif
