/* Follows every thread without stopping any: its context switches and, if waits are sampled, the
 * time that it spends off a CPU. This is the schedule of its rounds, which run on the sampler's
 * thread, between the back end's own work. */
#ifndef DPROF_SAMPLER_OFFCPU_OFFCPU_SAMPLER_H
#define DPROF_SAMPLER_OFFCPU_OFFCPU_SAMPLER_H

#include "sampler/offcpu/state.h"

struct offcpu_sampler *offcpu_create(struct sampler *sampler);
void offcpu_destroy(struct offcpu_sampler *offcpu);
struct offcpu_state *offcpu_state(struct offcpu_sampler *offcpu);

/* When the next round is due, or UINT64_MAX if it can wait for the end of the tick. */
uint64_t offcpu_due_ns(const struct offcpu_sampler *offcpu);
/* Runs a round if one is due. It removes no thread. */
void offcpu_run(struct offcpu_sampler *offcpu);
/* Delivers the waits up to the end of a tick. */
void offcpu_flush(struct offcpu_sampler *offcpu, uint64_t end_ns, bool is_final);
/* Leaves out the time since the last round. */
void offcpu_skip(struct offcpu_sampler *offcpu);

/* For a thread whose start has left a record. */
void offcpu_note_start(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t time_ns);
/* For a back end that finds threads by searching: polls those that the search has added, but for
 * any that `must_wait`, if given, holds back until the next call. */
void offcpu_meet_threads(struct offcpu_sampler *offcpu, uint64_t interval_ns,
                         bool (*must_wait)(const struct thread *thread));
/* `end_ns` is 0 while nothing is measured. */
void offcpu_forget(struct offcpu_sampler *offcpu, struct thread *thread, uint64_t end_ns);
/* CPU time that is being delivered. The thread is NULL for brief ones, and so may the sample be. */
void offcpu_note_cpu(struct offcpu_sampler *offcpu, struct thread *thread,
                     const struct sample *sample, uint64_t time_ns);
/* CPU time that won't be delivered. It is a part of the thread's wall time all the same. */
void offcpu_note_lost_cpu(struct offcpu_sampler *offcpu, const struct thread *thread,
                          uint64_t time_ns);
/* A sample of a perf event, which comes in order with the switch records, and is yet to be
 * delivered. It may get another weight. Returns whether it is known to be right after a wait. */
bool offcpu_note_timed_sample(struct offcpu_sampler *offcpu, struct sample *sample,
                              uint64_t time_ns, int cpu);
/* By how much those weights are behind, and will catch up. */
uint64_t offcpu_owed_cpu_ns(const struct thread *thread);
/* One of those that is of the instruction after a system call. */
void offcpu_note_return(struct offcpu_sampler *offcpu, const struct sample *sample,
                        const struct registers *registers);
/* The sample's stack gets that much of its thread's stolen time, if there is any. */
void offcpu_claim_stolen(struct offcpu_sampler *offcpu, const struct sample *sample,
                         enum stolen_claim kind, uint64_t time_ns);
/* The back end has read the scheduler's figures for the thread. */
void offcpu_note_run_time(const struct thread *thread, struct run_time time, uint64_t now_ns);
/* Whether the thread has been off a CPU since the sampler started. */
bool offcpu_has_never_run(const struct thread *thread);
/* The site of a wait that was found in the call which the thread began at that time, or NULL. */
struct wait_site *offcpu_find_wait(const struct thread *thread, const char *call,
                                   uint64_t since_ns);
/* How much of that recent time the thread spent preempted, as far as switch records tell. */
uint64_t offcpu_preempted_ns(const struct thread *thread, uint64_t from_ns, uint64_t to_ns);
/* Leaves the context switches of that many ptrace stops out of the thread's figures. */
void offcpu_discount_stops(const struct thread *thread, uint32_t stop_count);

#endif
