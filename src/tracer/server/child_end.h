/* How a child ended, and what it had used by then. */
#ifndef DPROF_TRACER_SERVER_CHILD_END_H
#define DPROF_TRACER_SERVER_CHILD_END_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

struct child_end {
    siginfo_t info;  /* `si_pid` is 0 if it still runs */
    uint64_t cpu_ns; /* with that of the children that it reaped */
};

/* Waits for a child of this process. `options` are those of waitid. */
bool child_end_wait(pid_t pid, int options, struct child_end *end);

#endif
