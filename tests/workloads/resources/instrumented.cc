/* instrumented MODE: calls whose counts, callers and times are known. Build it with
 * -finstrument-functions. Each `take_20_ms` prints its length in ns, since a busy machine adds to
 * it. */
#include "../workload.h"

#include <csetjmp>
#include <csignal>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#define PLAIN static __attribute__((no_instrument_function))
#define CALL extern "C" __attribute__((noinline))

static jmp_buf landing;
static volatile long sink;

PLAIN long long now_us()
{
    timespec now{};

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

PLAIN void print_time_since(long long start_us)
{
    printf("%lld\n", (now_us() - start_us) * 1000);
}

PLAIN void take_20_ms()
{
    long long start_us = now_us();

    while (now_us() < start_us + 20000)
        continue;
    print_time_since(start_us);
}

CALL void leaf()
{
    sink = sink + 1;
}

extern "C" inline __attribute__((always_inline)) void inlined()
{
    leaf();
}

CALL long fibonacci(long number)
{
    return number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
}

CALL void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        leaf();
    sink = sink + 1;
}

CALL int compare(const void *left, const void *right)
{
    return *static_cast<const int *>(left) - *static_cast<const int *>(right);
}

CALL void recursion()
{
    int numbers[] = {2, 1};

    sink = fibonacci(25);
    for (int i = 0; i < 1000; i++)
        inlined();
    qsort(numbers, 2, sizeof *numbers, compare);
}

CALL void deep()
{
    descend(9999);
    inlined();
}

CALL void slow()
{
    take_20_ms();
}

/* The hooks take longer than `leaf` does. */
CALL void chatty()
{
    for (int i = 0; i < 3000000; i++)
        leaf();
}

CALL void planted()
{
    for (int i = 0; i < 10; i++)
        slow();
    take_20_ms();

    long long start_us = now_us();

    chatty();
    print_time_since(start_us);
}

CALL void jump(int depth)
{
    if (depth)
        jump(depth - 1);
    if (sink >= 0)
        longjmp(landing, 1); /* NOLINT(cert-err52-cpp): that is what is tested */
}

extern "C" inline __attribute__((always_inline)) void start_jump()
{
    jump(3);
}

CALL void jumps()
{
    for (volatile int i = 0; i < 5; i = i + 1) {
        if (!setjmp(landing)) /* NOLINT(cert-err52-cpp) */
            start_jump();
        take_20_ms();
        leaf();
    }
}

CALL void hurl(int depth)
{
    if (depth)
        hurl(depth - 1);
    if (sink >= 0)
        throw 1;
}

CALL void exceptions()
{
    for (int i = 0; i < 5; i++) {
        try {
            hurl(3);
        } catch (int) {
            take_20_ms();
        }
        leaf();
    }
}

CALL void *quit(void *argument)
{
    take_20_ms();
    pthread_exit(argument);
}

CALL void threads()
{
    long long start_us = now_us();

    for (int i = 0; i < 5; i++)
        pthread_join(start_thread_or_die(quit, nullptr), nullptr);
    take_20_ms();
    print_time_since(start_us);
    exit(0);
}

CALL void forks()
{
    leaf();
    for (int i = 0; i < 3; i++) {
        if (!fork()) {
            slow();
            return;
        }
        wait(nullptr);
    }
}

static volatile long handled;

CALL void handler(int /*number*/)
{
    handled = handled + 1;
}

CALL void signals()
{
    char room[1 << 16];
    stack_t stack{room, 0, sizeof room};
    struct sigaction action {
    };
    itimerval often{{0, 200}, {0, 200}};

    action.sa_handler = handler;
    action.sa_flags = SA_ONSTACK;
    sigaltstack(&stack, nullptr);
    sigaction(SIGALRM, &action, nullptr);
    setitimer(ITIMER_REAL, &often, nullptr);
    chatty();
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", handled);
}

static ucontext_t contexts[2];

CALL void fiber()
{
    for (;;) {
        leaf();
        swapcontext(&contexts[1], &contexts[0]);
    }
}

CALL void resume()
{
    swapcontext(&contexts[0], &contexts[1]);
}

CALL void fibers()
{
    static char room[1 << 16];

    getcontext(&contexts[1]);
    contexts[1].uc_stack = stack_t{room, 0, sizeof room};
    makecontext(&contexts[1], fiber, 0);
    for (int i = 0; i < 10000; i++)
        resume();
    slow();
}

CALL void await_line()
{
    char line[16];

    say("ready");
    if (!fgets(line, sizeof line, stdin))
        exit(0);
}

CALL void serving()
{
    for (;;) {
        await_line();
        sink = fibonacci(10);
    }
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*run)();
    } modes[] = {{"recursion", recursion},   {"deep", deep},       {"planted", planted},
                 {"jumps", jumps},           {"threads", threads}, {"forks", forks},
                 {"exceptions", exceptions}, {"signals", signals}, {"fibers", fibers},
                 {"serving", serving}};

    for (const auto &mode : modes)
        if (count > 1 && !strcmp(mode.name, arguments[1]))
            mode.run();
    return 0;
}
