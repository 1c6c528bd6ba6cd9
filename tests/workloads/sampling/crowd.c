/* crowd: 300 threads before the start signal and 40 after it. Every other one uses 10 ms of CPU
 * time and the rest sleep; all stay until standard input closes. */
#include "../workload.h"

#include <semaphore.h>

enum {
    EARLY = 300,
    LATE = 40
};

static sem_t may_start;
static sem_t has_finished;

FRAME void crowd_work(void)
{
    BURN_MS(10);
}

static void *run(void *is_busy)
{
    pthread_setname_np(pthread_self(), is_busy ? "busy" : "idle");
    if (is_busy) {
        sem_wait(&may_start);
        crowd_work();
        sem_post(&has_finished);
    }
    sleep(120);
    return NULL;
}

int main(void)
{
    sem_init(&may_start, 0, 0);
    sem_init(&has_finished, 0, 0);
    for (int i = 0; i < EARLY + LATE; i++) {
        if (i == EARLY)
            wait_for_go();
        start_thread_or_die(run, i % 2 ? &may_start : NULL);
    }
    for (int i = 0; i < (EARLY + LATE) / 2; i++) {
        sem_post(&may_start);
        sem_wait(&has_finished);
    }
    say("done");
    while (getchar() != EOF)
        continue;
    return 0;
}
