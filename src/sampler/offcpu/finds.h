/* Finds the sites of waits that switch records time: from a sample of the switch, or in a round
 * that comes while the wait lasts. */
#ifndef DPROF_SAMPLER_OFFCPU_FINDS_H
#define DPROF_SAMPLER_OFFCPU_FINDS_H

#include "sampler/offcpu/state.h"

/* The switch's record is to follow. */
void finds_note_sample(struct offcpu_state *state, const struct sample *stack,
                       struct switch_sample sample);
/* For a thread whose wait has just begun, or that was just preempted. */
void finds_begin_wait(struct offcpu_state *state, struct thread *thread);
/* Gives a blocked wait that is just ending its site, if a round read that ahead of the records. */
void finds_end_wait(struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns);
/* For a preempted thread whose CPU has gone to one that it may have woken. */
void finds_note_handover(struct offcpu_state *state, const struct thread *thread);
/* Reads the waits in progress that no round has read yet. */
void finds_read_waits(struct offcpu_state *state);
/* Whether a record that is still unread says that the thread has had a CPU. */
bool finds_has_run(struct offcpu_state *state, const struct thread *thread);

#endif
