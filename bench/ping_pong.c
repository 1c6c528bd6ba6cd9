/* Two threads wake each other through a futex for good. For each line on standard input it prints
 * their round trips a second over the next half second. */
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rates.h"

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

int main(void)
{
    pthread_t thread;

    for (uintptr_t side = 0; side < 2; side++)
        if (pthread_create(&thread, NULL, play, (void *)side))
            return 1;
    answer_with_rates(&turn, 2, 500000);
    return 0;
}
