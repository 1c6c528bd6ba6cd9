/* The second exec of privileges.h, for a program that its user may execute but not read. The tracer
 * then has only its registers. So the process runs to its first system call, and makes others in
 * place of that, which find its own path and execute it. */
#ifndef DPROF_TRACER_SERVER_EXECUTE_ONLY_H
#define DPROF_TRACER_SERVER_EXECUTE_ONLY_H

#include "arch/thread.h"

struct blind_exec {
    uint64_t sp; /* at the program's start */
    size_t argument_count;
    size_t step;
    bool is_in_call;
    struct user_regs_struct first_call;
};

enum blind_progress {
    BLIND_GOES_ON, /* to the next stop at a system call */
    BLIND_EXECUTES,
    BLIND_HAS_FAILED, /* and runs as it was going to */
};

/* For a process that is stopped before its first instruction. */
bool blind_exec_start(struct blind_exec *exec, pid_t pid, const struct user_regs_struct *registers);
/* For each stop at the start or end of a system call. */
enum blind_progress blind_exec_step(struct blind_exec *exec, pid_t pid);

#endif
