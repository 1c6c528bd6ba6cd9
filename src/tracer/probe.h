/* Whether ptrace is allowed, and if not, why, in one sentence with the remedy. */
#ifndef DPROF_TRACER_PROBE_H
#define DPROF_TRACER_PROBE_H

#include <sys/types.h>

#include "base/error.h"

/* Tries whether a thread can be traced, without tracing it. Returns 0 or an errno. */
int tracer_probe(pid_t tid);
/* Whether the tracer of any dprof has the thread, and so will let go of it by itself. */
bool tracer_is_finishing(pid_t tid);

/* Explains the errno with which ptrace failed on the thread. */
void tracer_explain_error(int cause, pid_t pid, pid_t tid, struct error *error);

#endif
