/* steady [NAME]: runs until it is killed. "worker" spends 3 parts in major to 1 in minor, "helper"
 * works a fifth of the time, and the first thread sleeps under the given name. */
#include "../workload.h"

FRAME void major(void)
{
    SPIN(900000);
}
FRAME void minor(void)
{
    SPIN(300000);
}
FRAME void chore(void)
{
    BURN_MS(2);
}

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (;;) {
        major();
        minor();
    }
    return unused;
}

static void *help(void *unused)
{
    pthread_setname_np(pthread_self(), "helper");
    for (;;) {
        chore();
        usleep(8000);
    }
    return unused;
}

int main(int count, char **arguments)
{
    start_thread_or_die(work, NULL);
    start_thread_or_die(help, NULL);
    if (count > 1)
        pthread_setname_np(pthread_self(), arguments[1]);
    say("ready");
    /* A test that is itself killed leaves nothing behind for long. */
    sleep(120);
    return 0;
}
