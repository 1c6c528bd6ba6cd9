/* A setuid program that is executed while its thread is traced doesn't gain its privileges, unless
 * the tracer is root's. Nothing tells beforehand that a running thread is about to call exec. */
#ifndef DPROF_TRACER_SERVER_PRIVILEGES_H
#define DPROF_TRACER_SERVER_PRIVILEGES_H

#include "arch/thread.h"

#define PRIVILEGES_OWN_PROGRAM "/proc/self/exe"

enum {
    PRIVILEGES_EXECS = 64,
};

/* The processes that have lately been made to execute themselves again. A zeroed one is empty. */
struct reexecs {
    struct reexec {
        pid_t pid;
        uint64_t time_ns;
    } items[PRIVILEGES_EXECS];
};

enum privileges_state {
    PRIVILEGES_ARE_RIGHT,
    PRIVILEGES_ARE_MISSED,
    PRIVILEGES_ARE_UNKNOWN, /* its program and its memory can't be read */
};

/* Both are for a process that was traced through exec, and is stopped before its first instruction.
 * The second has it execute itself again, and it must then be released. */
enum privileges_state privileges_judge(pid_t pid);
bool privileges_regain(pid_t pid, struct user_regs_struct *registers);
/* For one that is about to execute itself again. */
void privileges_expect(struct reexecs *execs, pid_t pid);
/* Whether it may still be at that, so that tracing it would undo it. */
bool privileges_are_pending(const struct reexecs *execs, pid_t pid);

#endif
