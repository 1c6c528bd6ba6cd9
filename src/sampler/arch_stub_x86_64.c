#include "sampler/arch_stub.h"

#include <cpuid.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "sampler/arch_x86_64.h"

enum {
    NARROW_RESTART_SYSCALL = 0,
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

static bool is_narrow(const struct user_regs_struct *user)
{
    return user->cs != NATIVE_CODE_SEGMENT;
}

static struct blocked_call read_call(const struct user_regs_struct *user)
{
    if (is_narrow(user))
        return (struct blocked_call){(int32_t)user->orig_rax,
                                     {user->rbx, user->rcx, user->rdx, user->rsi, user->rdi},
                                     user->rsp,
                                     user->rip};
    return (struct blocked_call){(long)user->orig_rax,
                                 {user->rdi, user->rsi, user->rdx, user->r10, user->r8},
                                 user->rsp,
                                 user->rip};
}

bool arch_stub_hold(pid_t tid, struct held_thread *held)
{
    *held = (struct held_thread){.tid = tid};
    if (ptrace(PTRACE_GETREGS, tid, NULL, &held->registers) != 0 ||
        ptrace(PTRACE_GETSIGMASK, tid, sizeof held->signal_mask, &held->signal_mask) != 0)
        return false;
    held->call = read_call(&held->registers);
    return true;
}

/* Returns 0 unless the kernel would start the thread's call again. */
static uint64_t restart_code(const struct held_thread *held)
{
    const struct user_regs_struct *user = &held->registers;
    uint64_t error = is_narrow(user) ? (uint32_t)-user->rax : -user->rax;

    return held->call.number >= 0 && error >= ERESTARTSYS && error <= ERESTART_RESTARTBLOCK ? error
                                                                                            : 0;
}

static enum stub_restart restart_rule(uint64_t code)
{
    if (code == ERESTARTSYS)
        return STUB_ENDED_BY_SOME;
    return code >= ERESTARTNOHAND ? STUB_ENDED_BY_ALL : STUB_ENDED_BY_NONE;
}

/* As the kernel would leave them for a thread that gets no signal. */
static struct user_regs_struct resume_registers(const struct held_thread *held)
{
    struct user_regs_struct user = held->registers;
    uint64_t error = restart_code(held);

    if (!error)
        return user;
    user.rip -= STUB_SYSTEM_CALL_BYTES;
    user.rax = error != ERESTART_RESTARTBLOCK ? user.orig_rax
               : is_narrow(&user)             ? NARROW_RESTART_SYSCALL
                                              : SYS_restart_syscall;
    return user;
}

/* Returns where they start, or 0. */
static uint64_t push_registers(const struct held_thread *held, const struct survey *survey)
{
    struct user_regs_struct user = resume_registers(held);
    uint64_t wide[] = {user.r15, user.r14, user.r13, user.r12,    user.r11, user.r10,
                       user.r9,  user.r8,  user.rdi, user.rsi,    user.rbp, user.rbx,
                       user.rdx, user.rcx, user.rax, user.eflags, user.rip};
    uint32_t narrow[9];

    for (size_t i = 0; i < ARRAY_COUNT(narrow); i++)
        narrow[i] = (uint32_t)wide[ARRAY_COUNT(wide) - ARRAY_COUNT(narrow) + i];

    size_t size_bytes = survey->is_narrow ? sizeof narrow : sizeof wide;
    uint64_t start = user.rsp - (survey->is_narrow ? 0 : STUB_RED_ZONE_BYTES) - size_bytes;

    return survey_write(survey, start, survey->is_narrow ? (void *)narrow : wide, size_bytes)
               ? start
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

static void set_deadline(struct stub_call *call, uint64_t patience_ns, bool is_narrow_code)
{
    struct timespec time = clock_to_timespec(clock_read_ns(CLOCK_REALTIME) + patience_ns);

    call->deadline[0] = is_narrow_code ? (uint64_t)time.tv_nsec << 32 | (uint32_t)time.tv_sec
                                       : (uint64_t)time.tv_sec;
    call->deadline[1] = (uint64_t)time.tv_nsec;
}

/* Newer kernels let only a tracer write to code. */
static bool write_stub(pid_t tid, const struct load_plan *plan)
{
    const byte_vec *stub = &plan->library->stub;

    for (size_t at = 0; at < stub->count; at += sizeof(long)) {
        long word = 0;

        memcpy(&word, stub->items + at, MIN(sizeof word, stub->count - at));
        if (ptrace(PTRACE_POKETEXT, tid, plan->stub_start + at, word) != 0)
            return false;
    }
    return true;
}

/* The stub restores the mask, so that changes last. */
bool arch_stub_enter(struct held_thread *held, const struct survey *survey,
                     const struct load_plan *plan)
{
    struct user_regs_struct user = held->registers;
    struct frame frame = {.call = plan->call};
    uint64_t registers = is_narrow(&user) == survey->is_narrow ? push_registers(held, survey) : 0;
    uint64_t start = (registers - sizeof frame) / VECTOR_ALIGNMENT * VECTOR_ALIGNMENT;
    uint64_t mask = held->signal_mask | ~OPEN_SIGNALS;

    held->call_address = start + offsetof(struct frame, call);
    frame.arguments[0] = (uint32_t)held->call_address;
    frame.call.vector_area = start + offsetof(struct frame, vector_area);
    frame.call.vector_mask = find_vector_mask();
    frame.call.signal_mask = held->signal_mask;
    frame.call.registers = registers;
    frame.call.restart = restart_rule(restart_code(held));
    set_deadline(&frame.call, plan->lock_patience_ns, survey->is_narrow);
    user.rip = plan->stub_start;
    user.rdi = held->call_address;
    user.rsp = start + offsetof(struct frame, arguments) - (survey->is_narrow ? 4 : 8);
    user.orig_rax = UINT64_MAX;
    user.eflags &= ~(uint64_t)UNUSUAL_FLAGS;
    if (!registers || !survey_write(survey, start, &frame, sizeof frame) ||
        (plan->library && !write_stub(held->tid, plan)) ||
        ptrace(PTRACE_SETREGS, held->tid, NULL, &user) != 0)
        return false;
    ptrace(PTRACE_SETSIGMASK, held->tid, sizeof mask, &mask);
    return true;
}

void arch_stub_leave(const struct held_thread *held)
{
    ptrace(PTRACE_SETSIGMASK, held->tid, sizeof held->signal_mask, &held->signal_mask);
    ptrace(PTRACE_SETREGS, held->tid, NULL, &held->registers);
}

/* Each puts the number of sigreturn or rt_sigreturn in a register, and makes that call. */
bool arch_is_signal_return(const uint8_t code[ARCH_SIGNAL_RETURN_BYTES])
{
    static const uint8_t endings[][6] = {
        {0x0f, 0, 0, 0, 0x0f, 0x05}, {0x77, 0, 0, 0, 0xcd, 0x80}, {0xad, 0, 0, 0, 0xcd, 0x80}};

    for (size_t i = 0; i < ARRAY_COUNT(endings); i++)
        if (memmem(code, ARCH_SIGNAL_RETURN_BYTES, endings[i], sizeof endings[i]))
            return true;
    return false;
}
