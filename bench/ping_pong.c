/* Two threads wake each other through a futex for good. For each line on standard input it prints
 * their round trips a second over the next half second. */
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static atomic_uint turn;

static void *play(void *side)
{
    for (;;) {
        unsigned seen = atomic_load(&turn);

        if (seen % 2 != (uintptr_t)side) {
            syscall(SYS_futex, &turn, FUTEX_WAIT_PRIVATE, seen, NULL);
            continue;
        }
        atomic_store(&turn, seen + 1);
        syscall(SYS_futex, &turn, FUTEX_WAKE_PRIVATE, 1);
    }
    return NULL;
}

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(void)
{
    pthread_t thread;
    char line[16];

    for (uintptr_t side = 0; side < 2; side++)
        if (pthread_create(&thread, NULL, play, (void *)side))
            return 1;
    while (fgets(line, sizeof line, stdin)) {
        double start_s = now_s();
        unsigned first = atomic_load(&turn);

        usleep(500000);
        printf("%.0f\n", (atomic_load(&turn) - first) / 2.0 / (now_s() - start_s));
        fflush(stdout);
    }
    return 0;
}
