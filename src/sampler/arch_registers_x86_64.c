#include "sampler/arch_registers.h"

#include <asm/perf_regs.h>
#include <errno.h>
#include <linux/net.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "sampler/arch_x86_64.h"

enum {
    /* Two 32-bit calls that stand for several, chosen by their first argument. */
    NARROW_SOCKETCALL = 102,
    NARROW_IPC = 117,
    IPC_CALL_MASK = 0xffff,
    IPC_SEMOP = 1,
    IPC_SEMTIMEDOP = 4,
};

/* In the order of the words in a sample: each register's perf and DWARF numbers. */
static const uint8_t perf_order[ARCH_REGISTER_COUNT][2] = {
    {PERF_REG_X86_AX, 0},   {PERF_REG_X86_BX, 3},   {PERF_REG_X86_CX, 2},   {PERF_REG_X86_DX, 1},
    {PERF_REG_X86_SI, 4},   {PERF_REG_X86_DI, 5},   {PERF_REG_X86_BP, 6},   {PERF_REG_X86_SP, 7},
    {PERF_REG_X86_IP, 16},  {PERF_REG_X86_R8, 8},   {PERF_REG_X86_R9, 9},   {PERF_REG_X86_R10, 10},
    {PERF_REG_X86_R11, 11}, {PERF_REG_X86_R12, 12}, {PERF_REG_X86_R13, 13}, {PERF_REG_X86_R14, 14},
    {PERF_REG_X86_R15, 15},
};

uint64_t arch_perf_register_mask(void)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++)
        mask |= UINT64_C(1) << perf_order[i][0];
    return mask;
}

struct registers arch_registers_from_perf(const uint64_t *words)
{
    struct registers registers = {.known = ARCH_ALL_REGISTERS};

    for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++)
        registers.values[perf_order[i][1]] = words[i];
    return registers;
}

static bool is_among(uint64_t number, const uint16_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* The calls that fail with EINTR after a mere stop (see signal(7)), and have then done nothing. */
static bool can_start_again(uint64_t number)
{
    static const uint16_t calls[] = {
        SYS_epoll_wait,
        SYS_epoll_pwait,
        SYSCALL_EPOLL_PWAIT2,
        SYS_rt_sigtimedwait,
        SYS_semop,
        SYS_semtimedop,
        SYS_io_getevents,
        SYSCALL_IO_URING_ENTER,
        SYS_read,
        SYS_readv,
        SYS_write,
        SYS_writev,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendmmsg,
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_sendfile,
        SYS_splice,
    };

    return is_among(number, calls, ARRAY_COUNT(calls));
}

/* The same for 32-bit code. Its header can't be included beside the other, whose names it has. */
static bool can_start_again_narrow(uint32_t number, uint32_t first_argument)
{
    static const uint16_t calls[] = {
        256, /* epoll_wait */
        319, /* epoll_pwait */
        441, /* epoll_pwait2 */
        177, /* rt_sigtimedwait */
        421, /* rt_sigtimedwait_time64 */
        420, /* semtimedop_time64 */
        247, /* io_getevents */
        426, /* io_uring_enter */
        3,   /* read */
        145, /* readv */
        4,   /* write */
        146, /* writev */
        371, /* recvfrom */
        372, /* recvmsg */
        337, /* recvmmsg */
        417, /* recvmmsg_time64 */
        369, /* sendto */
        370, /* sendmsg */
        345, /* sendmmsg */
        364, /* accept4 */
        362, /* connect */
        187, /* sendfile */
        239, /* sendfile64 */
        313, /* splice */
    };
    static const uint16_t socket_calls[] = {SYS_RECV,   SYS_RECVFROM, SYS_RECVMSG, SYS_RECVMMSG,
                                            SYS_SEND,   SYS_SENDTO,   SYS_SENDMSG, SYS_SENDMMSG,
                                            SYS_ACCEPT, SYS_ACCEPT4,  SYS_CONNECT};
    static const uint16_t ipc_calls[] = {IPC_SEMOP, IPC_SEMTIMEDOP};

    if (number == NARROW_SOCKETCALL)
        return is_among(first_argument, socket_calls, ARRAY_COUNT(socket_calls));
    if (number == NARROW_IPC)
        return is_among(first_argument & IPC_CALL_MASK, ipc_calls, ARRAY_COUNT(ipc_calls));
    return is_among(number, calls, ARRAY_COUNT(calls));
}

bool arch_inspect_stopped(pid_t tid, struct stopped_state *state)
{
    struct user_regs_struct user;

    if (ptrace(PTRACE_GETREGS, tid, NULL, &user) != 0)
        return false;

    bool is_narrow = user.cs != NATIVE_CODE_SEGMENT;
    uint64_t error = is_narrow ? (uint32_t)-user.rax : -user.rax;

    *state = (struct stopped_state){
        .registers = {.values = {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi,
                                 user.rbp, user.rsp, user.r8, user.r9, user.r10, user.r11, user.r12,
                                 user.r13, user.r14, user.r15, user.rip},
                      .known = ARCH_ALL_REGISTERS,
                      .is_narrow = is_narrow},
        .is_in_system_call = (int64_t)user.orig_rax >= 0,
    };
    state->has_blocked =
        state->is_in_system_call &&
        (error == EINTR || (error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK));
    if (error == EINTR &&
        (is_narrow ? can_start_again_narrow((uint32_t)user.orig_rax, (uint32_t)user.rbx)
                   : can_start_again(user.orig_rax)))
        ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), (long)-ERESTARTNOHAND);
    return true;
}
