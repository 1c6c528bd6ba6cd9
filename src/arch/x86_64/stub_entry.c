#include "arch/stub_entry.h"

#include <cpuid.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/remote_memory.h"

enum {
    /* x87, SSE, AVX, AVX-512 and APX: all that libc may change. */
    VECTOR_FEATURES = 0xe7 | 1 << 19,
    VECTOR_AREA_BYTES = 3072,
    VECTOR_ALIGNMENT = 64,
    UNUSUAL_FLAGS = 1 << 8 | 1 << 10 | 1 << 18, /* trap, direction and alignment check */
    SIGNAL_SETXID = 33, /* glibc's, for which a thread that changes user waits */
};

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))
/* Blocking a fault's signal would take its handler away. */
#define OPEN_SIGNALS                                                                               \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |          \
     SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGNAL_SETXID))

/* What goes on the stack, from the stub's stack pointer up. */
struct frame {
    uint8_t padding[VECTOR_ALIGNMENT - 4 * sizeof(uint32_t)];
    uint32_t arguments[4];
    uint8_t vector_area[VECTOR_AREA_BYTES];
    struct stub_call call;
};

/* Returns 0 unless the kernel would start the thread's call again. */
static uint64_t restart_code(const struct user_regs_struct *user)
{
    int64_t result = arch_thread_result(user);

    return arch_thread_call(user).number >= 0 && arch_is_restart(result) ? (uint64_t)-result : 0;
}

static enum stub_restart restart_rule(uint64_t code)
{
    if (code == ERESTARTSYS)
        return STUB_ENDED_BY_SOME;
    return code >= ERESTARTNOHAND ? STUB_ENDED_BY_ALL : STUB_ENDED_BY_NONE;
}

/* As the kernel would leave them for a thread that gets no signal. */
static struct user_regs_struct resume_registers(const struct user_regs_struct *registers)
{
    struct user_regs_struct user = *registers;
    uint64_t error = restart_code(registers);

    if (error)
        arch_thread_rewind(&user);
    if (error == ERESTART_RESTARTBLOCK)
        user.rax = arch_thread_is_compat(&user) ? ARCH_COMPAT_RESTART_SYSCALL : SYS_restart_syscall;
    return user;
}

/* As the stub pops them. Returns where they start, or 0. */
static uint64_t push_registers(const struct user_regs_struct *registers, int memory_fd)
{
    struct user_regs_struct user = resume_registers(registers);
    bool is_compat = arch_thread_is_compat(registers);
    uint64_t native[] = {user.r15, user.r14, user.r13, user.r12,    user.r11, user.r10,
                         user.r9,  user.r8,  user.rdi, user.rsi,    user.rbp, user.rbx,
                         user.rdx, user.rcx, user.rax, user.eflags, user.rip};
    uint32_t compat[9];

    for (size_t i = 0; i < ARRAY_COUNT(compat); i++)
        compat[i] = (uint32_t)native[ARRAY_COUNT(native) - ARRAY_COUNT(compat) + i];

    size_t size_bytes = is_compat ? sizeof compat : sizeof native;
    uint64_t start = user.rsp - (is_compat ? 0 : ARCH_RED_ZONE_BYTES) - size_bytes;

    return io_write_at(memory_fd, is_compat ? (void *)compat : native, size_bytes, start) ? start
                                                                                          : 0;
}

static uint64_t find_vector_mask(void)
{
    uint32_t words[4] = {0};

    if (!__get_cpuid(1, &words[0], &words[1], &words[2], &words[3]) || !(words[2] & bit_OSXSAVE))
        return 0;
    __asm__ volatile("xgetbv" : "=a"(words[0]), "=d"(words[3]) : "c"(0));
    return words[0] & VECTOR_FEATURES;
}

static void set_deadline(struct stub_call *call, uint64_t timeout_ns, bool is_compat_code)
{
    struct timespec time = clock_to_timespec(clock_read_ns(CLOCK_REALTIME) + timeout_ns);

    call->deadline[0] = is_compat_code ? (uint64_t)time.tv_nsec << 32 | (uint32_t)time.tv_sec
                                       : (uint64_t)time.tv_sec;
    call->deadline[1] = (uint64_t)time.tv_nsec;
}

/* The stub restores the mask, so that changes last. Newer kernels let only a tracer write to code.
 */
bool arch_stub_enter(struct stub_visit *visit, const struct user_regs_struct *registers,
                     int memory_fd)
{
    struct user_regs_struct user = *registers;
    bool is_compat = arch_thread_is_compat(registers);
    struct frame frame = {.call = *visit->call};
    uint64_t pushed = push_registers(registers, memory_fd);
    uint64_t start = (pushed - sizeof frame) / VECTOR_ALIGNMENT * VECTOR_ALIGNMENT;

    if (!pushed ||
        ptrace(PTRACE_GETSIGMASK, visit->tid, sizeof visit->signal_mask, &visit->signal_mask) != 0)
        return false;

    uint64_t mask = visit->signal_mask | ~OPEN_SIGNALS;

    visit->call_address = start + offsetof(struct frame, call);
    frame.arguments[0] = (uint32_t)visit->call_address;
    frame.call.vector_area = start + offsetof(struct frame, vector_area);
    frame.call.vector_mask = find_vector_mask();
    frame.call.signal_mask = visit->signal_mask;
    frame.call.registers = pushed;
    frame.call.restart = restart_rule(restart_code(registers));
    set_deadline(&frame.call, visit->lock_timeout_ns, is_compat);
    user.rip = visit->stub_start;
    user.rdi = visit->call_address;
    user.rsp = start + offsetof(struct frame, arguments) - (is_compat ? 4 : 8);
    user.orig_rax = UINT64_MAX;
    user.eflags &= ~(uint64_t)UNUSUAL_FLAGS;
    if (!io_write_at(memory_fd, &frame, sizeof frame, start) ||
        (visit->code && !remote_memory_patch(visit->tid, visit->stub_start, visit->code->items,
                                             visit->code->count)) ||
        !arch_thread_write(visit->tid, &user))
        return false;
    ptrace(PTRACE_SETSIGMASK, visit->tid, sizeof mask, &mask);
    return true;
}

void arch_stub_leave(const struct stub_visit *visit)
{
    ptrace(PTRACE_SETSIGMASK, visit->tid, sizeof visit->signal_mask, &visit->signal_mask);
}
