#include "arch/thread.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "procfs/remote_memory.h"

enum {
    NATIVE_CODE_SEGMENT = 0x33,
    /* As 16-bit words: */
    SYSCALL_INSTRUCTION = 0x050f,
    INT_80_INSTRUCTION = 0x80cd,
};

bool arch_thread_read(pid_t tid, struct user_regs_struct *registers)
{
    return ptrace(PTRACE_GETREGS, tid, NULL, registers) == 0;
}

bool arch_thread_write(pid_t tid, const struct user_regs_struct *registers)
{
    return ptrace(PTRACE_SETREGS, tid, NULL, registers) == 0;
}

void arch_thread_read_vectors(pid_t tid, uint64_t words[ARCH_VECTOR_WORDS])
{
    struct iovec room = {.iov_len = ARCH_VECTOR_WORDS * sizeof *words};

    room.iov_base = words;
    if (ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &room) != 0)
        ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &room);
}

bool arch_thread_is_compat(const struct user_regs_struct *registers)
{
    return registers->cs != NATIVE_CODE_SEGMENT;
}

struct stopped_state arch_thread_describe(const struct user_regs_struct *user)
{
    int64_t result = arch_thread_result(user);
    bool is_in_system_call = (int64_t)user->orig_rax >= 0;

    return (struct stopped_state){
        .registers = {.values = {user->rax, user->rdx, user->rcx, user->rbx, user->rsi, user->rdi,
                                 user->rbp, user->rsp, user->r8, user->r9, user->r10, user->r11,
                                 user->r12, user->r13, user->r14, user->r15, user->rip},
                      .known = ARCH_ALL_REGISTERS,
                      .is_compat = arch_thread_is_compat(user)},
        .is_in_system_call = is_in_system_call,
        .has_blocked = is_in_system_call && (result == -EINTR || arch_is_restart(result)),
    };
}

static unsigned long long *find_argument(struct user_regs_struct *user, size_t index)
{
    unsigned long long *native[] = {&user->rdi, &user->rsi, &user->rdx,
                                    &user->r10, &user->r8,  &user->r9};
    unsigned long long *compat[] = {&user->rbx, &user->rcx, &user->rdx,
                                    &user->rsi, &user->rdi, &user->rbp};

    return arch_thread_is_compat(user) ? compat[index] : native[index];
}

struct blocked_call arch_thread_call(const struct user_regs_struct *registers)
{
    struct user_regs_struct user = *registers;
    struct blocked_call call = {.number = (int32_t)user.orig_rax, .sp = user.rsp, .pc = user.rip};

    for (size_t i = 0; i < PROCFS_CALL_ARGUMENTS; i++)
        call.arguments[i] =
            *find_argument(&user, i) & (arch_thread_is_compat(&user) ? UINT32_MAX : UINT64_MAX);
    return call;
}

int64_t arch_thread_result(const struct user_regs_struct *registers)
{
    return arch_thread_is_compat(registers) ? (int32_t)registers->rax : (int64_t)registers->rax;
}

void arch_thread_set_result(struct user_regs_struct *registers, int64_t result)
{
    registers->rax = (uint64_t)result;
}

void arch_thread_set_argument(struct user_regs_struct *registers, size_t index, uint64_t value)
{
    *find_argument(registers, index) = value;
}

/* The kernel has the vDSO's faster 32-bit entries return past an `int $0x80` too. */
static uint16_t call_instruction(const struct user_regs_struct *registers)
{
    return arch_thread_is_compat(registers) ? INT_80_INSTRUCTION : SYSCALL_INSTRUCTION;
}

bool arch_thread_can_repeat(pid_t tid, const struct user_regs_struct *registers)
{
    uint16_t instruction = 0;

    remote_memory_read(tid, registers->rip - sizeof instruction, &instruction, sizeof instruction);
    return instruction == call_instruction(registers);
}

void arch_thread_rewind(struct user_regs_struct *registers)
{
    registers->rip -= ARCH_SYSTEM_CALL_BYTES;
    registers->rax = registers->orig_rax;
}

void arch_thread_replace_call(struct user_regs_struct *registers, enum arch_call call,
                              const uint64_t arguments[ARCH_CALL_ARGUMENTS])
{
    /* For 64-bit and for 32-bit code. */
    static const uint16_t numbers[][2] = {[ARCH_EXECVE] = {SYS_execve, 11},
                                          [ARCH_FACCESSAT] = {SYS_faccessat, 307},
                                          [ARCH_READLINKAT] = {SYS_readlinkat, 305},
                                          [ARCH_GET_ROBUST_LIST] = {SYS_get_robust_list, 312},
                                          [ARCH_SET_ROBUST_LIST] = {SYS_set_robust_list, 311}};

    for (size_t i = 0; i < ARCH_CALL_ARGUMENTS; i++)
        arch_thread_set_argument(registers, i, arguments[i]);
    registers->orig_rax = numbers[call][arch_thread_is_compat(registers)];
}

/* The instruction goes in the padding before the entry point, unless that starts a page. */
void arch_thread_exec_first(pid_t tid, struct user_regs_struct *registers,
                            const uint64_t arguments[ARCH_CALL_ARGUMENTS])
{
    uint16_t instruction = call_instruction(registers);
    uint64_t address =
        registers->rip - (registers->rip % PAGE_SIZE < sizeof instruction ? 0 : sizeof instruction);

    if (!remote_memory_patch(tid, address, &instruction, sizeof instruction))
        return;
    arch_thread_replace_call(registers, ARCH_EXECVE, arguments);
    registers->rip = address;
    registers->rax = registers->orig_rax;
}
