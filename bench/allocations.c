/* allocations loop THREADS PAIRS: prints the nanoseconds that a malloc and its free take under 20
 * frames, as each thread's own clock has them.
 * allocations fiber PAIRS: the same on a fiber, whose frames span three pages.
 * allocations idle THREADS: prints its resident KiB once that many threads have allocated a little.
 * allocations hold COUNT SIZES: keeps so many blocks for a second, of SIZES sizes from 24 bytes up.
 */
#include "../tests/workloads/sites.h"

#include <semaphore.h>
#include <ucontext.h>

enum {
    DEPTH = 20,
    HELD_COUNT = 64
};

static long pair_count;
static _Atomic int64_t total_ns;
static sem_t finished;
static void *volatile last_block;

SITE void allocate_under(int depth, long count)
{
    void *held[HELD_COUNT] = {0};

    if (depth > 1) {
        allocate_under(depth - 1, count);
        used(held);
        return;
    }
    for (long i = 0; i < count; i++) {
        free(held[i % HELD_COUNT]);
        held[i % HELD_COUNT] = used(malloc(16 + i % 200));
    }
    for (int i = 0; i < HELD_COUNT; i++)
        free(held[i]);
}

static void *time_pairs(void *unused)
{
    int64_t start_ns = now_ns();

    allocate_under(DEPTH, pair_count);
    total_ns += now_ns() - start_ns;
    return unused;
}

static void run_loop(char **arguments)
{
    int thread_count = (int)number(arguments[0]);

    pair_count = number(arguments[1]);
    run_threads(thread_count, time_pairs);
    printf("result %f\n", (double)total_ns / thread_count / (double)pair_count);
}

static void fiber_main(void)
{
    time_pairs(NULL);
    printf("result %f\n", (double)total_ns / (double)pair_count);
}

static void run_fiber(char **arguments)
{
    static _Alignas(PAGE) char stack[16 * PAGE];
    ucontext_t fiber, home;

    pair_count = number(arguments[0]);
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &home;
    makecontext(&fiber, fiber_main, 0);
    CHECK(swapcontext(&home, &fiber) == 0);
}

static void *allocate_now_and_then(void *unused)
{
    for (int i = 0; i < 10; i++) {
        allocate_under(3, 10);
        usleep(200000);
    }
    sem_post(&finished);
    pause();
    return unused;
}

static void run_idle(char **arguments)
{
    char line[256];

    sem_init(&finished, 0, 0);
    for (long i = 0; i < number(arguments[0]); i++)
        start_thread_or_die(allocate_now_and_then, NULL);
    for (long i = 0; i < number(arguments[0]); i++)
        CHECK(sem_wait(&finished) == 0);
    FILE *sums = used(fopen("/proc/self/smaps_rollup", "r"));

    while (fgets(line, sizeof line, sums))
        if (!strncmp(line, "Rss:", 4))
            printf("result %ld\n", number(line + 4));
    fclose(sums);
}

static void run_hold(char **arguments)
{
    uint32_t size_count = (uint32_t)number(arguments[1]);
    uint32_t seed = 1;

    CHECK(size_count);
    for (long i = number(arguments[0]); i > 0; i--)
        last_block = malloc(24 + next_random(&seed) % size_count);
    sleep(1);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"loop", run_loop}, {"fiber", run_fiber}, {"idle", run_idle}, {"hold", run_hold}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
