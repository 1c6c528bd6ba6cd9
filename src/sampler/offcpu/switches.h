/* Follows threads by the scheduler's switch records, which give the exact time of every wait. A
 * wait whose site was not found gets that of one like it. */
#ifndef DPROF_SAMPLER_OFFCPU_SWITCHES_H
#define DPROF_SAMPLER_OFFCPU_SWITCHES_H

#include "sampler/offcpu/state.h"

/* The thread has records from now on, or from its start, or no longer. */
void switches_begin(struct offcpu_state *state, struct thread *thread);
void switches_begin_at_birth(struct thread *thread, uint64_t time_ns);
void switches_end(struct offcpu_state *state, struct thread *thread, uint64_t time_ns);
/* Leaves out the wait that the thread is in. */
void switches_skip_wait(struct thread *thread);

void switches_note_out(struct offcpu_state *state, struct thread *thread, uint64_t time_ns, int cpu,
                       bool is_preempted);
/* For a preempted thread, before the next function: it is going to block after so long a run. */
void switches_foresee_wait(struct thread *thread, uint64_t run_ns);
void switches_note_in(struct offcpu_state *state, struct thread *thread, uint64_t time_ns, int cpu);

void switches_count(struct offcpu_state *state, struct thread *thread, uint64_t until_ns);

#endif
