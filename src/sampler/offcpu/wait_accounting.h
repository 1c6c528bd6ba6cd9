/* Shares a thread's time off the CPU among the stacks at which it is found.
 *
 * The time between two rounds goes half to what each of them found. That is right on average, and
 * each find also takes a part of whatever the scheduler's figures then still leave open, so that a
 * thread's total is right as well. */
#ifndef DPROF_SAMPLER_OFFCPU_WAIT_ACCOUNTING_H
#define DPROF_SAMPLER_OFFCPU_WAIT_ACCOUNTING_H

#include "sampler/offcpu/blocked_stack.h"

/* Takes note of the `elapsed_ns` before `now_ns`, in which the thread's clocks gained that much. */
void wait_accounting_observe(struct blocked_reader *reader, struct thread *thread, uint64_t now_ns,
                             uint64_t elapsed_ns, struct run_time gained);
/* Records the wait in progress, if there is one, up to that time. */
void wait_accounting_extend(struct blocked_reader *reader, struct thread *thread,
                            uint64_t until_ns);
/* Records the time waiting for a CPU that no sample is going to take. */
void wait_accounting_close(struct blocked_reader *reader, struct thread *thread);
/* Leaves out all that isn't recorded yet. */
void wait_accounting_restart(struct thread *thread, uint64_t now_ns);
/* Called for each CPU sample of a thread. Its stack takes the time spent waiting for a CPU. */
void wait_accounting_note_cpu_sample(const struct sample_sink *sink, struct sample sample);

#endif
