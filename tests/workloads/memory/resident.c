/* resident MODE: uses pages in one of several ways. The modes that last do so for four seconds. */
#include "../sites.h"

#include <sys/mman.h>

enum {
    MIB = 1 << 20,
    STEPS = 200,
    STEP_NS = 20 * 1000 * 1000,
    STEP_BYTES = 200 * 1024, /* that is 10 MB/s */
    SHARERS = 3,
};

static void wait_for_step(void)
{
    static int64_t due_ns;

    due_ns = (due_ns ? due_ns : now_ns()) + STEP_NS;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){due_ns / 1000000000, due_ns % 1000000000}, NULL);
}

static char *map(size_t size_bytes, int flags, int advice)
{
    char *start = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);

    CHECK(start != MAP_FAILED);
    madvise(start, size_bytes, advice);
    return start;
}

SITE void fill_pool(char *start, size_t size_bytes)
{
    used(memset(start, 1, size_bytes));
}

SITE void fill_index(char *start, size_t size_bytes)
{
    used(memset(start, 2, size_bytes));
}

SITE void use_scratch(void)
{
    char *scratch = map(MIB, MAP_PRIVATE, MADV_NOHUGEPAGE);

    used(memset(scratch, 3, MIB));
    CHECK(munmap(scratch, MIB) == 0);
}

/* Two areas from the start fill at 10 and 2.5 MB/s, while 50 MB/s come and go. */
static void run_touch(char **unused)
{
    char *pool = used(malloc((size_t)STEPS * STEP_BYTES));
    char *index = map((size_t)STEPS * STEP_BYTES, MAP_PRIVATE, MADV_NOHUGEPAGE);

    (void)unused;
    for (size_t i = 0; i < STEPS; i++) {
        fill_pool(pool + i * STEP_BYTES, STEP_BYTES);
        fill_index(index + i * STEP_BYTES / 4, STEP_BYTES / 4);
        use_scratch();
        wait_for_step();
    }
}

static void run_churn(char **unused)
{
    (void)unused;
    for (size_t i = 0; i < STEPS; i++) {
        use_scratch();
        wait_for_step();
    }
}

SITE void use_more_scratch(void)
{
    for (volatile int i = 0; i < 3; i++)
        use_scratch();
}

/* Nothing but faults, and three quarters of them under use_more_scratch. */
static void run_storm(char **unused)
{
    (void)unused;
    for (int64_t end_ns = now_ns() + (int64_t)STEPS * STEP_NS; now_ns() < end_ns;) {
        use_scratch();
        use_more_scratch();
    }
}

static void *serve_request(void *start)
{
    fill_pool(start, (size_t)4 * STEP_BYTES);
    return NULL;
}

/* Each thread lives for about a millisecond. */
static void run_requests(char **unused)
{
    char *pool = map((size_t)STEPS * STEP_BYTES, MAP_PRIVATE, MADV_NOHUGEPAGE);

    (void)unused;
    for (size_t i = 0; i < STEPS; i++) {
        if (i % 4 == 0)
            CHECK(pthread_join(start_thread_or_die(serve_request, pool + i * STEP_BYTES), NULL) ==
                  0);
        wait_for_step();
    }
}

/* One fault of fill_pool brings in as much as 512 of fill_index, if there are huge pages. */
static void run_huge(char **unused)
{
    char *pool = map((size_t)(STEPS + 20) * STEP_BYTES, MAP_PRIVATE, MADV_HUGEPAGE);
    char *index = map((size_t)STEPS * STEP_BYTES, MAP_PRIVATE, MADV_NOHUGEPAGE);

    (void)unused;
    for (size_t i = 0; i < STEPS; i++) {
        fill_pool(pool + i * STEP_BYTES, STEP_BYTES);
        fill_index(index + i * STEP_BYTES / 4, STEP_BYTES / 4);
        wait_for_step();
    }
}

static void *use_stack(void *unused)
{
    char frame[4 * MIB];

    fill_index(frame, sizeof frame);
    pause();
    return unused;
}

/* It frees 30 of 32 MiB between blocks that stay, and has 8 MiB of stacks and 16 of a mapping. */
static void run_kept(char **unused)
{
    static char *blocks[8192];

    (void)unused;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        fill_pool(blocks[i] = used(malloc(4080)), 4080);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (i % 16 != 15)
            free(blocks[i]);
    fill_pool(map((size_t)16 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE), (size_t)16 * MIB);
    start_thread_or_die(use_stack, NULL);
    start_thread_or_die(use_stack, NULL);
    pause_at("done");
}

/* Four processes have the same 48 MiB, and each has 8 MiB of its own. */
static void run_shared(char **unused)
{
    char *common = map((size_t)48 * MIB, MAP_SHARED, MADV_NOHUGEPAGE);
    int place = 0;

    (void)unused;
    while (place < SHARERS && fork() != 0)
        place++;
    fill_pool(common, (size_t)48 * MIB);
    fill_index(map((size_t)8 * MIB, MAP_PRIVATE, MADV_NOHUGEPAGE), (size_t)8 * MIB);
    pause_at("done");
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"touch", run_touch},  {"churn", run_churn},
                                        {"storm", run_storm},  {"requests", run_requests},
                                        {"huge", run_huge},    {"kept", run_kept},
                                        {"shared", run_shared}};

    (void)count;
    wait_for_go();
    return run_mode(arguments, modes, COUNT_OF(modes));
}
