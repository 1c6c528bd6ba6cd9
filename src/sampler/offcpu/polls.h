/* Follows threads by the scheduler's figures in /proc. Those say exactly how long a thread was off
 * a CPU between two polls, and the sites at which polls find it share that time. A thread that
 * hasn't run since the last poll is still in the same wait, and is not read again. */
#ifndef DPROF_SAMPLER_OFFCPU_POLLS_H
#define DPROF_SAMPLER_OFFCPU_POLLS_H

#include "sampler/offcpu/state.h"

/* Starts to follow a thread. What it did before the recording is not counted. */
void polls_adopt(struct offcpu_state *state, struct thread *thread);
/* `interval_ns` is the time since the last round that could have found the thread. For one with
 * switch records, it only brings the figures up to date. */
void polls_poll(struct offcpu_state *state, struct thread *thread, uint64_t interval_ns);
/* Leaves out the time since the last poll. */
void polls_skip(struct offcpu_state *state, struct thread *thread);
/* Counts the last wait of a thread that has ended. */
void polls_end(struct offcpu_state *state, struct thread *thread, uint64_t end_ns);
/* Whether the thread has had a CPU since it had that many timeslices. */
bool polls_has_run(const struct thread *thread, uint64_t timeslices);

#endif
