/* A setuid program that is executed while its thread is traced doesn't gain its privileges, unless
 * the tracer is root's. Nothing tells beforehand that a running thread is about to call exec. */
#ifndef DPROF_SAMPLER_TRACER_PRIVILEGES_H
#define DPROF_SAMPLER_TRACER_PRIVILEGES_H

#include "sampler/tracer/arch_thread.h"

enum {
    PRIVILEGES_EXECS = 64,
};

/* A zeroed one is empty. */
struct second_execs {
    struct second_exec {
        pid_t pid;
        uint64_t time_ns;
    } items[PRIVILEGES_EXECS];
};

/* For a process that was traced through exec, and is stopped before its first instruction. If it
 * has missed privileges, the registers are changed so that it executes itself again. It must then
 * be released. */
bool privileges_regain(struct second_execs *execs, pid_t pid, struct user_regs_struct *registers);
/* Whether it may still be at that, so that tracing it would undo it. */
bool privileges_are_pending(const struct second_execs *execs, pid_t pid);

#endif
