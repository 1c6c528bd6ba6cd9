/* The kernel drops a signal that a process ignores, but not while the thread that it is meant for
 * is traced. Such a signal then interrupts a system call like any other. */
#ifndef DPROF_TRACER_SERVER_STRAY_SIGNALS_H
#define DPROF_TRACER_SERVER_STRAY_SIGNALS_H

#include "procfs/task.h"

enum {
    STRAY_SIGNALS_PARENTS = 64,
};

/* What was last seen of processes' children. A zeroed one is empty. */
struct parents {
    struct parent {
        pid_t pid;
        uint64_t reaped_faults; /* as in struct task_stat */
        uint64_t reaped_ns;     /* when that last changed */
    } items[STRAY_SIGNALS_PARENTS];
};

static inline uint64_t stray_signals_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

/* Whether an untraced thread would never have seen the signal. */
bool stray_signals_include(pid_t tid, int number);
/* Those that the thread is about to get. */
uint64_t stray_signals_pending(pid_t tid);
/* While a thread is stopped, its SIGCHLD goes to another, whose call the tracer can't finish.
 * Returns whether that could now do harm. */
bool stray_signals_endanger_others(struct parents *parents, pid_t pid, pid_t tid);

#endif
