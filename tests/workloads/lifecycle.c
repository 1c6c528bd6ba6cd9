/* lifecycle KIND [ARGUMENT...]: threads and processes that come and go. */
#include "workload.h"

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

/* Each thread ends before its first sampling period would. Prints the CPU time in nanoseconds. */
static void run_brief_threads(void)
{
    struct timespec used;

    for (int i = 0; i < 1500; i++)
        pthread_join(start_thread_or_die(run_briefly, NULL), NULL);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    printf("%lld\n", used.tv_sec * 1000000000LL + used.tv_nsec);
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
    } else {
        return 2;
    }
    return 0;
}
