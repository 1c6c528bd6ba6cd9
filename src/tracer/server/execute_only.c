#include "tracer/server/execute_only.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "procfs/program.h"
#include "tracer/server/privileges.h"

enum {
    /* Below the stack pointer. No call has gone that deep yet, so there are only zeroes. */
    SPARE_DEPTH_BYTES = 16 * 1024,
    ROBUST_HEAD_WORDS = 3,
    MAX_STEPS = 16,
};

struct step {
    enum arch_call call;
    uint64_t arguments[ARCH_CALL_ARGUMENTS];
};

/* The kernel keeps any word as a thread's list of robust futexes, and stores it on request. That
 * puts the link's name in memory. Returns the count of steps. */
static size_t list_steps(const struct execute_only *exec, struct step steps[MAX_STEPS])
{
    static const char name[2 * sizeof(uint64_t)] = PRIVILEGES_OWN_PROGRAM;
    size_t word_bytes =
        arch_thread_is_compat(&exec->first_call) ? sizeof(uint32_t) : sizeof(uint64_t);
    uint64_t head_bytes = ROBUST_HEAD_WORDS * word_bytes;
    uint64_t path = exec->sp - SPARE_DEPTH_BYTES;
    uint64_t link = path + PATH_MAX;
    size_t count = 0;

    for (size_t at = 0; at < sizeof name; at += word_bytes) {
        uint64_t word = 0;

        memcpy(&word, name + at, word_bytes);
        steps[count++] = (struct step){ARCH_SET_ROBUST_LIST, {word, head_bytes}};
        steps[count++] = (struct step){ARCH_GET_ROBUST_LIST, {0, link + at, link + sizeof name}};
    }
    steps[count++] = (struct step){ARCH_SET_ROBUST_LIST, {0, head_bytes}};
    steps[count++] = (struct step){ARCH_READLINKAT, {(uint32_t)AT_FDCWD, link, path, PATH_MAX - 1}};
    steps[count++] = (struct step){ARCH_FACCESSAT, {(uint32_t)AT_FDCWD, path, X_OK}};
    steps[count++] = (struct step){
        ARCH_EXECVE,
        {path, exec->sp + word_bytes, exec->sp + (exec->argument_count + 2) * word_bytes}};
    return count;
}

bool execute_only_start(struct execute_only *exec, pid_t pid,
                        const struct user_regs_struct *registers)
{
    *exec = (struct execute_only){.sp = arch_thread_call(registers).sp,
                                  .argument_count = procfs_count_arguments(pid)};
    return exec->argument_count != 0;
}

/* Its first call starts again, to be replaced by the next step or else to take place. */
static void return_to_first_call(const struct execute_only *exec, pid_t pid)
{
    struct user_regs_struct registers = exec->first_call;

    arch_thread_rewind(&registers);
    arch_thread_write(pid, &registers);
}

enum execute_only_progress execute_only_step(struct execute_only *exec, pid_t pid)
{
    struct user_regs_struct registers;
    struct step steps[MAX_STEPS];

    if (!arch_thread_read(pid, &registers))
        return EXECUTE_ONLY_HAS_FAILED;
    exec->is_in_call = !exec->is_in_call;
    if (!exec->is_in_call) {
        return_to_first_call(exec, pid);
        return arch_thread_result(&registers) < 0 ? EXECUTE_ONLY_HAS_FAILED : EXECUTE_ONLY_GOES_ON;
    }
    if (!exec->step)
        exec->first_call = registers;

    size_t count = list_steps(exec, steps);
    const struct step *step = &steps[exec->step++];

    arch_thread_replace_call(&registers, step->call, step->arguments);
    arch_thread_write(pid, &registers);
    return exec->step == count ? EXECUTE_ONLY_EXECUTES : EXECUTE_ONLY_GOES_ON;
}
