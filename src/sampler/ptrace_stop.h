/* Stops a thread for the moment that it takes to copy its registers and stack.
 *
 * A thread is traced only from its interruption to its release, so signals, job control and
 * debuggers work as usual the rest of the time. If dprof dies in between, the kernel releases the
 * thread, along with any signal that it stopped for. All calls but the probe come from one thread.
 */
#ifndef DPROF_SAMPLER_PTRACE_STOP_H
#define DPROF_SAMPLER_PTRACE_STOP_H

#include "sampler/arch_registers.h"

enum stop_kind {
    STOP_NONE,    /* no thread is waiting */
    STOP_STOPPED, /* it waits for ptrace_stop_release */
    STOP_EXITED,
};

struct stop {
    enum stop_kind kind;
    pid_t tid;
    int signal;          /* to be delivered on release, or 0 */
    bool is_job_control; /* the user stopped it, and it stays stopped after the release */
};

/* Each returns 0 or an errno. The probe tries whether a thread can be traced, without stopping it.
 */
int ptrace_stop_probe(pid_t tid);
int ptrace_stop_interrupt(pid_t tid);

/* Never blocks. The exit status of `own_child` is left for its parent to collect. */
struct stop ptrace_stop_next(pid_t own_child);
void ptrace_stop_release(struct stop stop);

#endif
