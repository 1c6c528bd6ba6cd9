/* The registers of a thread in a ptrace stop, and the system call that they describe. */
#ifndef DPROF_ARCH_THREAD_H
#define DPROF_ARCH_THREAD_H

#include <sys/user.h>

#include "arch/machine.h"
#include "arch/sampled_registers.h"
#include "procfs/task.h"

/* The kernel's own results for a call that is to start again. */
enum {
    ERESTARTSYS = 512,           /* the first; unless a handler without SA_RESTART runs first */
    ERESTARTNOHAND = 514,        /* unless any handler runs first */
    ERESTART_RESTARTBLOCK = 516, /* the last; it goes on as restart_syscall */
};

enum {
    ARCH_CALL_ARGUMENTS = 4,
};

/* Those that the tracer has a thread make. */
enum arch_call {
    ARCH_EXECVE,
    ARCH_FACCESSAT,
    ARCH_READLINKAT,
    ARCH_GET_ROBUST_LIST,
    ARCH_SET_ROBUST_LIST,
};

static inline bool arch_is_restart(int64_t result)
{
    return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

bool arch_thread_read(pid_t tid, struct user_regs_struct *registers);
bool arch_thread_write(pid_t tid, const struct user_regs_struct *registers);
/* Leaves the words as they are where the processor has fewer registers. */
void arch_thread_read_vectors(pid_t tid, uint64_t words[ARCH_VECTOR_WORDS]);
bool arch_thread_is_compat(const struct user_regs_struct *registers);
struct stopped_state arch_thread_describe(const struct user_regs_struct *user);

/* Its number is below 0 if the thread was stopped outside a system call. */
struct blocked_call arch_thread_call(const struct user_regs_struct *registers);
int64_t arch_thread_result(const struct user_regs_struct *registers);
void arch_thread_set_result(struct user_regs_struct *registers, int64_t result);
void arch_thread_set_argument(struct user_regs_struct *registers, size_t index, uint64_t value);

/* Whether the call was made in the usual way, so that its number means what it seems to. */
bool arch_thread_can_repeat(pid_t tid, const struct user_regs_struct *registers);
/* Steps back to the call's instruction. */
void arch_thread_rewind(struct user_regs_struct *registers);
/* For a thread that is stopped at the start of a call. */
void arch_thread_replace_call(struct user_regs_struct *registers, enum arch_call call,
                              const uint64_t arguments[ARCH_CALL_ARGUMENTS]);
/* Has a program that is about to start call execve first. If that fails, it starts as it would. */
void arch_thread_exec_first(pid_t tid, struct user_regs_struct *registers,
                            const uint64_t arguments[ARCH_CALL_ARGUMENTS]);

#endif
