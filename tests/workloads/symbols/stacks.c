/* stacks KIND: spends 300 ms under a usual stack, and then 600 ms under an awkward one. */
#include "stub.h"

#include <alloca.h>
#include <signal.h>

static volatile char sink;

FRAME void shallow_work(void)
{
    BURN_MS(300);
}
FRAME void awkward_work(void)
{
    BURN_MS(600);
}

FRAME void recurse(int depth)
{
    volatile char padding[96];

    padding[0] = (char)depth;
    if (depth)
        recurse(depth - 1);
    else
        awkward_work();
    sink = padding[0];
}

static void deep(void)
{
    recurse(2000);
}
static void medium(void)
{
    recurse(400);
}

FRAME void huge_frame(void)
{
    volatile char padding[128 * 1024];

    for (size_t i = 0; i < sizeof padding; i += 512)
        padding[i] = 1;
    awkward_work();
    sink = padding[0];
}

/* Its middle pages are never touched, which ends the kernel's copy of the stack. */
FRAME void untouched_frame(void)
{
    volatile char padding[40 * 1024];

    padding[0] = 1;
    awkward_work();
    sink = padding[0];
}

/* With both a realigned stack and alloca, the caller's frame takes an expression to find. */
FRAME void realigned_frame(void)
{
    _Alignas(64) volatile char aligned[64];
    volatile char *variable = alloca((size_t)sink + 32);

    aligned[0] = variable[0] = 1;
    awkward_work();
    sink = (char)(aligned[0] + variable[0]);
}

/* Its caller's frame is found through rbx, which clobber_rbx saves and overwrites. */
void through_rbx(void (*callee)(void));
__asm__(".text\n.type through_rbx, @function\nthrough_rbx:\n.cfi_startproc\n"
        "push %rbx\n.cfi_def_cfa_offset 16\n.cfi_offset rbx, -16\n"
        "mov %rsp, %rbx\n.cfi_def_cfa_register rbx\nsub $64, %rsp\ncall *%rdi\n"
        "mov %rbx, %rsp\n.cfi_def_cfa_register rsp\npop %rbx\n.cfi_def_cfa_offset 8\nret\n"
        ".cfi_endproc\n.size through_rbx, .-through_rbx\n");

FRAME void clobber_rbx(void)
{
    __asm__ volatile("xor %%ebx, %%ebx" ::: "rbx");
    awkward_work();
}

static void by_register(void)
{
    through_rbx(clobber_rbx);
}

static void on_signal(int number)
{
    (void)number;
    awkward_work(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is raised synchronously */
}

FRAME void raise_signal(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

FRAME void in_vdso(void)
{
    struct timespec now;

    for (int64_t end_us = cpu_us() + 600000; cpu_us() < end_us;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void in_stub(void)
{
    find_stub();
    for (int64_t end_us = cpu_us() + 600000; cpu_us() < end_us;)
        for (int i = 0; i < 100000; i++)
            sink = (char)CALL_LABS(i);
}

static const struct {
    const char *name;
    void (*run)(void);
} kinds[] = {{"deep", deep},
             {"medium", medium},
             {"huge", huge_frame},
             {"untouched", untouched_frame},
             {"realigned", realigned_frame},
             {"register", by_register},
             {"signal", raise_signal},
             {"vdso", in_vdso},
             {"stub", in_stub}};

int main(int count, char **arguments)
{
    for (size_t i = 0; count > 1 && i < sizeof kinds / sizeof *kinds; i++) {
        if (!strcmp(kinds[i].name, arguments[1])) {
            shallow_work();
            kinds[i].run();
            return 0;
        }
    }
    return 2;
}
