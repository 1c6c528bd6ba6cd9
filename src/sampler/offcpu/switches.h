/* Follows threads by the scheduler's switch records, which give the exact time of every wait. A
 * wait gets its site from a sample of the switch, or from a round that finds it in progress. */
#ifndef DPROF_SAMPLER_OFFCPU_SWITCHES_H
#define DPROF_SAMPLER_OFFCPU_SWITCHES_H

#include "sampler/offcpu/state.h"

/* The thread has records from now on, or from its start, or no longer. */
void switches_begin(struct offcpu_state *state, struct thread *thread);
void switches_begin_at_birth(struct thread *thread, uint64_t time_ns);
void switches_end(struct offcpu_state *state, struct thread *thread, uint64_t time_ns);
/* Leaves out the wait that the thread is in. */
void switches_skip_wait(struct thread *thread);

/* Its record is to follow. */
void switches_note_sample(struct offcpu_state *state, const struct sample *stack,
                          struct switch_sample sample);
void switches_note_out(struct offcpu_state *state, struct thread *thread, uint64_t time_ns,
                       bool is_preempted);
void switches_note_in(struct offcpu_state *state, struct thread *thread, uint64_t time_ns);

/* Reads the waits in progress that no round has found yet. */
void switches_read_waits(struct offcpu_state *state);
void switches_count(struct offcpu_state *state, struct thread *thread, uint64_t until_ns);
/* Whether a record that is still unread says that the thread has had a CPU. */
bool switches_has_run(struct offcpu_state *state, const struct thread *thread);

#endif
