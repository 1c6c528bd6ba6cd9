/* lifecycle KIND [ARGUMENT...]: threads and processes that come and go. At the end it prints the
 * CPU time that it and its children used, in nanoseconds. */
#include "../workload.h"

#include <sys/wait.h>

static char **command;

FRAME void survivor_work(void)
{
    BURN_MS(800);
}
FRAME void parent_work(void)
{
    BURN_MS(300);
}
FRAME void child_work(void)
{
    BURN_MS(301);
}
FRAME void brief_work(void)
{
    BURN_US(500);
}

static void *survive(void *unused)
{
    wait_for_go();
    survivor_work();
    return unused;
}

static void *run_briefly(void *unused)
{
    brief_work();
    return unused;
}

static void *call_exec(void *unused)
{
    execv(command[0], command);
    return unused;
}

/* One child works in the same program, and one becomes the command. */
static void run_family(void)
{
    wait_for_go();
    if (fork() == 0) {
        child_work();
        _exit(0);
    }
    if (fork() == 0) {
        call_exec(NULL);
        _exit(127);
    }
    parent_work();
    while (wait(NULL) > 0)
        continue;
}

static void print_cpu_ns(void)
{
    printf("%lld\n", used_ns());
    fflush(stdout);
}

static void *run_briefly_and_stay(void *unused)
{
    brief_work();
    sleep(60);
    return unused;
}

/* In these three, no new thread or child runs for a whole sampling period. */
static void run_brief_threads(void)
{
    for (int i = 0; i < 1500; i++)
        pthread_join(start_thread_or_die(run_briefly, NULL), NULL);
}

static void run_lingering_threads(void)
{
    for (int i = 0; i < 800; i++) {
        start_thread_or_die(run_briefly_and_stay, NULL);
        usleep(500);
    }
}

FRAME void forker_work(void)
{
    BURN_US(1000);
}

static void run_brief_children(void)
{
    for (int i = 0; i < 800; i++) {
        forker_work();
        if (fork() == 0)
            _exit(0);
        wait(NULL);
    }
}

/* Short bursts use 70% of the time, and a rare long one the rest. */
FRAME void short_burst(void)
{
    for (int64_t end_us = cpu_us() + 700; cpu_us() < end_us;)
        SPIN(20000);
}
FRAME void long_burst(void)
{
    BURN_MS(30);
}

static void run_bursts(void)
{
    for (int i = 1; i <= 1500; i++) {
        short_burst();
        usleep(1500);
        if (i % 100 == 0)
            long_burst();
    }
}

int main(int count, char **arguments)
{
    const char *kind = count > 1 ? arguments[1] : "";

    command = arguments + 2;
    if (!strcmp(kind, "first-exits")) {
        start_thread_or_die(survive, NULL);
        pthread_exit(NULL);
    } else if (!strcmp(kind, "thread-execs")) {
        parent_work();
        pthread_join(start_thread_or_die(call_exec, NULL), NULL);
    } else if (!strcmp(kind, "family")) {
        run_family();
    } else if (!strcmp(kind, "brief")) {
        run_brief_threads();
    } else if (!strcmp(kind, "lingering")) {
        run_lingering_threads();
    } else if (!strcmp(kind, "forker")) {
        run_brief_children();
    } else if (!strcmp(kind, "bursts")) {
        run_bursts();
    } else {
        return 2;
    }
    print_cpu_ns();
    if (!strcmp(kind, "lingering"))
        sleep(60);
    return 0;
}
