/* Feeds the off-CPU sampler with what perf events can tell of the scheduler: switch records for any
 * user, and with privilege also stacks at switches and at wake-ups. */
#ifndef DPROF_SAMPLER_SCHED_SCHED_TRACE_H
#define DPROF_SAMPLER_SCHED_SCHED_TRACE_H

#include "sampler/core/state.h"

/* The sampler must have the perf back end, which then owns the trace. */
void sched_trace_start(struct sampler *sampler);

#endif
