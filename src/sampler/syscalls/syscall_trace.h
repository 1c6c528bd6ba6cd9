/* Follows every system call of the target through the tracepoints in raw_syscalls, which needs
 * root. Later threads and children inherit the events. */
#ifndef DPROF_SAMPLER_SYSCALLS_SYSCALL_TRACE_H
#define DPROF_SAMPLER_SYSCALLS_SYSCALL_TRACE_H

#include "sampler/core/state.h"

/* The sampler must have the perf back end, which then owns the trace. */
bool syscall_trace_start(struct sampler *sampler, struct error *error);

#endif
