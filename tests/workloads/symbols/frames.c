/* frames KIND: spends 400 ms under a kind of frame that needs care, in either word size. */
#include "stub.h"

#include <alloca.h>
#include <signal.h>

enum {
    LENGTH_MS = 400,
};

static volatile char sink;

FRAME void work(void)
{
    BURN_MS(LENGTH_MS);
}

FRAME void realigned(void)
{
    _Alignas(64) volatile char aligned[64];
    volatile char *variable = alloca((size_t)sink + 32);

    aligned[0] = variable[0] = 1;
    work();
    sink = (char)(aligned[0] + variable[0]);
}

static void on_signal(int number)
{
    (void)number;
    work(); /* NOLINT(bugprone-signal-handler,cert-sig30-c): it is raised synchronously */
}

static void on_signal_with_info(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    work();
}

FRAME void plain_signal(void)
{
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
}

/* In 32-bit code this has another layout, and another trampoline. */
FRAME void info_signal(void)
{
    struct sigaction action = {.sa_sigaction = on_signal_with_info, .sa_flags = SA_SIGINFO};

    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
}

FRAME void in_vdso(void)
{
    struct timespec now;

    for (int64_t end_us = cpu_us() + LENGTH_MS * INT64_C(1000); cpu_us() < end_us;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

/* It is so short that its prologue, its epilogue, the stub and in 32-bit code the thunk that finds
 * its own address take much of the time. */
FRAME void tiny(int number)
{
    sink = (char)CALL_LABS(number);
}

FRAME void tiny_calls(void)
{
    find_stub();
    for (int64_t end_us = cpu_us() + LENGTH_MS * INT64_C(1000); cpu_us() < end_us;)
        for (int i = 0; i < 100000; i++)
            tiny(i);
}

static const struct {
    const char *name;
    void (*run)(void);
} kinds[] = {{"realigned", realigned},
             {"plain_signal", plain_signal},
             {"info_signal", info_signal},
             {"in_vdso", in_vdso},
             {"tiny_calls", tiny_calls}};

int main(int count, char **arguments)
{
    wait_for_go();
    for (size_t i = 0; count > 1 && i < sizeof kinds / sizeof *kinds; i++) {
        if (!strcmp(kinds[i].name, arguments[1])) {
            kinds[i].run();
            return 0;
        }
    }
    return 2;
}
