/* Tells apart the two kinds of waiting for a CPU. The delay after a wake-up belongs to the wait
 * that the thread woke from, and the time after a preemption to where it was running. */
#ifndef DPROF_SAMPLER_OFFCPU_RUNNABLE_H
#define DPROF_SAMPLER_OFFCPU_RUNNABLE_H

#include "sampler/offcpu/state.h"

/* A thread is preempted where it runs, so its CPU samples stand for those stacks too. */
void runnable_note_sample(struct offcpu_state *state, const struct sample *sample);
/* Assigns the time that the scheduler has counted, before the thread's shares are delivered. */
void runnable_assign(struct offcpu_state *state, struct thread *thread, uint64_t end_ns);

#endif
