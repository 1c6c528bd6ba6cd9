/* churn KIND: many short lives or short turns. It prints the CPU time that it and its children used
 * from the start signal on, in nanoseconds. */
#include "../workload.h"

#include <signal.h>
#include <sys/wait.h>

enum {
    BATCH = 4,
};

static int there[2], back[2];

static void *do_nothing(void *unused)
{
    return unused;
}

static void start_threads(void)
{
    pthread_t threads[BATCH];

    for (int i = 0; i < BATCH; i++)
        threads[i] = start_thread_or_die(do_nothing, NULL);
    for (int i = 0; i < BATCH; i++)
        pthread_join(threads[i], NULL);
}

static void start_children(void)
{
    for (int i = 0; i < BATCH; i++)
        if (fork() == 0)
            _exit(0);
    while (wait(NULL) > 0)
        continue;
}

static void run_shell(void)
{
    if (fork() == 0) {
        execl("/bin/sh", "sh", "-c", "for i in 1 2 3 4 5 6 7 8; do /bin/true; done", NULL);
        abort();
    }
    wait(NULL);
}

/* It reads the clock seldom, since that is kernel time, which an ordinary user can't sample. */
#define BURN_ONE_MS                                                                                \
    for (int64_t end_us = cpu_us() + 1000; cpu_us() < end_us;)                                     \
    SPIN(150000)

FRAME void persistent_work(void)
{
    BURN_ONE_MS;
}

FRAME void *brief_work(void *unused)
{
    BURN_ONE_MS;
    return unused;
}

/* Threads that live for a millisecond do half of the work. */
static void share_work(void)
{
    pthread_join(start_thread_or_die(brief_work, NULL), NULL);
    persistent_work();
}

static void *echo(void *unused)
{
    char byte;

    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
        continue;
    return unused;
}

static void take_turns(void)
{
    char byte = 0;

    if (!there[1] && pipe(there) == 0 && pipe(back) == 0)
        start_thread_or_die(echo, NULL);
    for (int i = 0; i < 100; i++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            abort();
}

static void work_in_child(void)
{
    if (fork() == 0) {
        brief_work(NULL);
        _exit(0);
    }
    wait(NULL);
}

static void ignore_children(void)
{
    signal(SIGCHLD, SIG_IGN);
    work_in_child();
}

static void disown_children(void)
{
    sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDWAIT}, NULL);
    work_in_child();
}

/* The child's 400 ms are in nobody's total. */
static void start_threads_after_child(void)
{
    if (signal(SIGCHLD, SIG_IGN) != SIG_IGN && fork() == 0) {
        BURN_MS(400);
        _exit(0);
    }
    wait(NULL);
    start_threads();
}

FRAME void *work_for_a_while(void *unused)
{
    BURN_MS(50);
    return unused;
}

/* Each thread is found by several rounds of ptrace, and ends between two. */
static void run_team_in_child(void)
{
    pthread_t threads[BATCH];

    if (fork() == 0) {
        for (int i = 0; i < BATCH; i++)
            threads[i] = start_thread_or_die(work_for_a_while, NULL);
        for (int i = 0; i < BATCH; i++)
            pthread_join(threads[i], NULL);
        _exit(0);
    }
    wait(NULL);
}

/* A child uses CPU time before the start signal, and is reaped only after it. */
static void leave_zombie(void)
{
    siginfo_t end;

    if (fork() == 0) {
        BURN_MS(300);
        _exit(0);
    }
    waitid(P_ALL, 0, &end, WEXITED | WNOWAIT);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *kind;
        void (*step)(void);
    } kinds[] = {{"threads", start_threads},     {"forks", start_children},
                 {"zombie", start_children},     {"shell", run_shell},
                 {"halves", share_work},         {"turns", take_turns},
                 {"reaping", work_in_child},     {"ignoring", ignore_children},
                 {"disowning", disown_children}, {"bereaved", start_threads_after_child},
                 {"team", run_team_in_child}};
    long long length_ns = number_argument(count, arguments, 2, 1200) * 1000000;

    for (size_t i = 0; count > 1 && i < sizeof kinds / sizeof *kinds; i++) {
        if (strcmp(arguments[1], kinds[i].kind) != 0)
            continue;
        if (!strcmp(arguments[1], "zombie"))
            leave_zombie();
        wait_for_go();
        wait(NULL);

        long long start_ns = used_ns();

        while (used_ns() < start_ns + length_ns)
            kinds[i].step();
        printf("%lld\n", used_ns() - start_ns);
        return 0;
    }
    return 2;
}
