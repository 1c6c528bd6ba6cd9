/* leaky MIB STEP_MIB: leaks a step every 100 ms until it holds that much, and says so. It exits at
 * the end of its input. */
#include "../workload.h"

enum {
    BLOCK_BYTES = 64 * 1024,
    BLOCKS_PER_MIB = 16,
};

static void *volatile last_block;

FRAME void leak_mib(long count)
{
    for (long i = 0; i < count * BLOCKS_PER_MIB; i++) {
        last_block = malloc(BLOCK_BYTES);
        if (!last_block)
            abort();
        memset(last_block, 1, BLOCK_BYTES);
    }
}

int main(int count, char **arguments)
{
    long total_mib = number_argument(count, arguments, 1, 0);
    long step_mib = number_argument(count, arguments, 2, 1);
    struct timespec due;

    wait_for_go();
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long held_mib = 0; held_mib < total_mib; held_mib += step_mib) {
        leak_mib(step_mib);
        due.tv_nsec += 100000000;
        due.tv_sec += due.tv_nsec / 1000000000;
        due.tv_nsec %= 1000000000;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    }
    say("grown");
    while (getchar() != EOF)
        continue;
    return 0;
}
