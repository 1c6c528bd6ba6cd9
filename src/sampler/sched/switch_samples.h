/* Samples context switches, with stacks. Where that costs too much to go on all the time, polling
 * stands in for it. Polling can't read a preempted thread, so if threads lose much time that way,
 * the events are still opened for a part of the time. */
#ifndef DPROF_SAMPLER_SCHED_SWITCH_SAMPLES_H
#define DPROF_SAMPLER_SCHED_SWITCH_SAMPLES_H

#include "sampler/per_thread/thread_events.h"
#include "sampler/sched/load.h"

struct switch_samples {
    struct thread_events events;
    struct offcpu_state *state;
    const struct sched_load *load;
    bool is_in_window;
    struct sched_credit credit; /* for windows */
    uint64_t switch_count;      /* as last paid for */
};

/* The source and the stream of `events` must be set, and so must the next two members. */
void switch_samples_init(struct switch_samples *samples);
void switch_samples_run(struct switch_samples *samples, double share);
void switch_samples_handle(struct switch_samples *samples, const struct stack_record *record,
                           uint64_t time_ns);
void switch_samples_close(struct switch_samples *samples);

#endif
