/* Follows every thread through the scheduler's figures, without stopping any: its context switches
 * and, if waits are sampled, the time that it spends off a CPU.
 *
 * The figures say exactly how long a thread was blocked, and the stacks at which rounds find it
 * share that time. A thread that hasn't run since the last round is not read again. It runs on the
 * sampler's thread, between the back end's own work. */
#ifndef DPROF_SAMPLER_OFFCPU_OFFCPU_SAMPLER_H
#define DPROF_SAMPLER_OFFCPU_OFFCPU_SAMPLER_H

#include "sampler/core/state.h"

struct offcpu_sampler *offcpu_create(struct sampler *sampler, bool samples_waits);
void offcpu_destroy(struct offcpu_sampler *offcpu);

/* If so, it polls quiet threads often, and renews `active_ns` for those that have run. */
bool offcpu_samples_waits(const struct offcpu_sampler *offcpu);
/* When the next round is due, or UINT64_MAX if it can wait for the end of the tick. */
uint64_t offcpu_due_ns(const struct offcpu_sampler *offcpu);
/* Runs a round if one is due. It removes no thread. */
void offcpu_run(struct offcpu_sampler *offcpu);
/* Records the waits in progress up to the end of a tick. */
void offcpu_flush(struct offcpu_sampler *offcpu, uint64_t end_ns, bool is_final);
/* Leaves out the time since the last round. */
void offcpu_skip(struct offcpu_sampler *offcpu);
void offcpu_forget(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t end_ns);
/* Leaves the context switches of that many ptrace stops out of the thread's figures. */
void offcpu_discount_stops(const struct thread *thread, uint32_t stop_count);

#endif
