/* The re-exec of privileges.h, for a program that its user may execute but not read. The tracer
 * then has only its registers. So the process runs to its first system call, and makes others in
 * place of that, which find its own path and execute it. */
#ifndef DPROF_TRACER_SERVER_EXECUTE_ONLY_H
#define DPROF_TRACER_SERVER_EXECUTE_ONLY_H

#include "arch/thread.h"

struct execute_only {
    uint64_t sp; /* at the program's start */
    size_t argument_count;
    size_t step;
    bool is_in_call;
    struct user_regs_struct first_call;
};

enum execute_only_progress {
    EXECUTE_ONLY_GOES_ON, /* to the next stop at a system call */
    EXECUTE_ONLY_EXECUTES,
    EXECUTE_ONLY_HAS_FAILED, /* and runs as it was going to */
};

/* For a process that is stopped before its first instruction. */
bool execute_only_start(struct execute_only *exec, pid_t pid,
                        const struct user_regs_struct *registers);
/* For each stop at the start or end of a system call. */
enum execute_only_progress execute_only_step(struct execute_only *exec, pid_t pid);

#endif
