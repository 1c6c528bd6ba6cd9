/* moods: sleeps in `calm`, and for each line of input has a second of `spike`, `swell` or `stall`,
 * or crashes. It answers each line when it is done. */
#include "../workload.h"

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static void *volatile kept;

FRAME void spike(void)
{
    BURN_MS(1500);
}

FRAME void swell(void)
{
    for (int i = 0; i < 100; i++) {
        kept = malloc(1 << 20);
        usleep(10000);
    }
}

static void *stall(void *argument)
{
    pthread_mutex_lock(&gate);
    pthread_mutex_unlock(&gate);
    return argument;
}

FRAME void hold_gate(void)
{
    pthread_mutex_lock(&gate);

    pthread_t waiter = start_thread_or_die(stall, NULL);

    usleep(1500000);
    pthread_mutex_unlock(&gate);
    pthread_join(waiter, NULL);
}

FRAME char *calm(char *line, int size)
{
    return fgets(line, size, stdin);
}

int main(void)
{
    char line[16];

    while (calm(line, sizeof line)) {
        if (!strcmp(line, "spike\n"))
            spike();
        else if (!strcmp(line, "swell\n"))
            swell();
        else if (!strcmp(line, "stall\n"))
            hold_gate();
        else
            abort();
        say("done");
    }
    return 0;
}
