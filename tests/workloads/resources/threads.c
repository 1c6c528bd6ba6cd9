/* threads MODE [ARGUMENT...]: threads that are joined, left, cancelled or given others' blocks. */
#include "../sites.h"

#include <fcntl.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <threads.h>

static sem_t arrived;

static void *end_at_once(void *unused)
{
    return unused;
}

static void *stay(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void *detach_itself(void *unused)
{
    CHECK(pthread_detach(pthread_self()) == 0);
    CHECK(sem_post(&arrived) == 0);
    return unused;
}

static int end_in_c11(void *unused)
{
    return unused != NULL;
}

SITE void site_unjoined(void)
{
    for (int i = 0; i < 3; i++)
        start_thread_or_die(end_at_once, NULL);
    STATE(3, 0);
}

SITE void site_still_running(void)
{
    CHECK(pthread_tryjoin_np(start_thread_or_die(stay, NULL), NULL) == EBUSY);
    STATE(1, 0);
}

SITE void site_c11(void)
{
    thrd_t threads[3];

    for (int i = 0; i < 3; i++)
        CHECK(thrd_create(&threads[i], end_in_c11, NULL) == thrd_success);
    CHECK(thrd_join(threads[0], NULL) == thrd_success);
    CHECK(thrd_detach(threads[1]) == thrd_success);
    STATE(1, 0);
}

/* All exist at once, so that none takes over the identity of another. */
SITE void site_collected(void)
{
    struct timespec far = {.tv_sec = time(NULL) + 600};
    pthread_t threads[6];
    pthread_attr_t detached;

    for (int i = 0; i < 5; i++)
        threads[i] = start_thread_or_die(end_at_once, NULL);
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    CHECK(pthread_create(&threads[5], &detached, stay, NULL) == 0);
    start_thread_or_die(detach_itself, NULL);
    CHECK(sem_wait(&arrived) == 0);
    join(threads[0]);
    CHECK(pthread_detach(threads[1]) == 0);
    CHECK(pthread_timedjoin_np(threads[2], NULL, &far) == 0);
    CHECK(pthread_clockjoin_np(threads[3], NULL, CLOCK_REALTIME, &far) == 0);
    while (pthread_tryjoin_np(threads[4], NULL) != 0)
        sched_yield();
}

static void run_joining(char **unused)
{
    (void)unused;
    site_unjoined();
    site_still_running();
    site_c11();
    site_collected();
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void block_in_read(void)
{
    int ends[2];
    char byte;

    CHECK(pipe(ends) == 0);
    CHECK(read(ends[0], &byte, 1) < 0);
}

static void block_in_condition_wait(void)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

    pthread_mutex_lock(&mutex);
    for (;;)
        pthread_cond_wait(&never,
                          &mutex); /* NOLINT(bugprone-spuriously-wake-up-functions,cert-*) */
}

static void block_in_open(void)
{
    CHECK(mkfifo("fifo", 0600) == 0);
    CHECK(open("fifo", O_RDONLY) < 0);
}

static void block_in_join(void)
{
    join(start_thread_or_die(stay, NULL));
}

SITE void site_clean_up(void *block)
{
    free(block);
    LEAK(77);
}

static void *block_with_clean_up(void *blocker)
{
    pthread_cleanup_push(site_clean_up, used(malloc(500)));
    CHECK(sem_post(&arrived) == 0);
    ((void (*)(void))blocker)();
    pthread_cleanup_pop(0);
    return NULL;
}

/* None of these calls is a cancellation point, not even as the first of a thread. */
static void *allocate_while_cancelled(void *has_finished)
{
    pthread_cancel(pthread_self());
    churn(200000);
    CHECK(munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE) == 0);
    CHECK(dup(0) >= 0);
    *(int *)has_finished = 1;
    pthread_testcancel();
    return NULL;
}

static void run_cancelling(char **unused)
{
    void (*blockers[])(void) = {block_in_read, block_in_condition_wait, block_in_open,
                                block_in_join};
    int has_finished = 0;

    (void)unused;
    for (size_t i = 0; i < COUNT_OF(blockers); i++) {
        pthread_t thread = start_thread_or_die(block_with_clean_up, (void *)blockers[i]);

        CHECK(sem_wait(&arrived) == 0);
        CHECK(pthread_cancel(thread) == 0);
        CHECK(join(thread) == PTHREAD_CANCELED);
    }
    CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
    CHECK(join(start_thread_or_die(allocate_while_cancelled, &has_finished)) == PTHREAD_CANCELED);
    CHECK(has_finished);
}

static _Atomic(void *) slots[64];
static long swap_count;

SITE void *site_swapping(void *index)
{
    uint32_t seed = 1 + (uint32_t)(uintptr_t)index;

    for (long i = 0; i < swap_count; i++) {
        size_t bytes = 16 + next_random(&seed) % 100;
        void *block = atomic_exchange(&slots[next_random(&seed) % COUNT_OF(slots)], NULL);

        if (i % 2) {
            free(block);
            block = NULL;
        }
        block = used(realloc(block, bytes));
        free(atomic_exchange(&slots[next_random(&seed) % COUNT_OF(slots)], block));
    }
    return NULL;
}

/* The leaks are made amid the swapping, by a thread that allocates too little to be sampled. */
SITE void site_seven(void)
{
    for (int i = 0; i < 7; i++) {
        usleep(200);
        used(realloc(atomic_exchange(&slots[i], NULL), 64));
    }
    STATE(7, 7LL * 64);
}

/* swapping COUNT: four threads free and reallocate each other's blocks, COUNT times each. */
static void run_swapping(char **arguments)
{
    pthread_t threads[4];

    swap_count = number(arguments[0]);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = start_thread_or_die(site_swapping, (void *)i);
    site_seven();
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        free(slots[i]);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"joining", run_joining}, {"cancelling", run_cancelling}, {"swapping", run_swapping}};

    (void)count;
    sem_init(&arrived, 0, 0);
    return run_mode(arguments, modes, COUNT_OF(modes));
}
