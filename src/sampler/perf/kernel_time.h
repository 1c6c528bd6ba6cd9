/* Finds callers for a thread's CPU time in the kernel, where the events can't sample that: all of
 * it for an ordinary user, and otherwise a part of each switch. */
#ifndef DPROF_SAMPLER_PERF_KERNEL_TIME_H
#define DPROF_SAMPLER_PERF_KERNEL_TIME_H

#include "sampler/backend/backend.h"

void perf_kernel_time_note_sample(struct sampler *sampler, const struct sample *sample,
                                  const struct registers *registers, uint64_t time_ns,
                                  bool follows_wait);
/* Delivers the time. What has no evidence of a caller is charged without one. */
void perf_kernel_time_charge(struct sampler *sampler, struct thread *thread, uint64_t time_ns);
/* Delivers the little that it keeps back while a thread is busy. */
void perf_kernel_time_flush(struct sampler *sampler, struct thread *thread);

#endif
