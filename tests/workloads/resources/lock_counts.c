/* lock_counts MODE: uses locks a known number of times. Most modes print a line for each, with its
 * name, acquisitions, releases and failed tries. */
#include "../sites.h"

#include <semaphore.h>
#include <sys/wait.h>
#include <threads.h>

enum {
    THREAD_COUNT = 4,
    ROUNDS = 50000,
};

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t refused = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinning;
static mtx_t modern;
static sem_t counted;

static void tell(const char *name, long acquired, long released, long failed)
{
    printf("%s %ld %ld %ld\n", name, acquired, released, failed);
}

static struct timespec in_a_minute(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    time.tv_sec += 60;
    return time;
}

static void *use_all(void *unused)
{
    struct timespec real = in_a_minute(CLOCK_REALTIME);
    struct timespec steady = in_a_minute(CLOCK_MONOTONIC);

    for (int i = 0; i < ROUNDS; i++) {
        CHECK(!(i % 3 == 0   ? pthread_mutex_lock(&plain)
                : i % 3 == 1 ? pthread_mutex_timedlock(&plain, &real)
                             : pthread_mutex_clocklock(&plain, CLOCK_MONOTONIC, &steady)));
        CHECK(!pthread_mutex_unlock(&plain));
        CHECK(!pthread_mutex_lock(&recursive));
        CHECK(!pthread_mutex_trylock(&recursive));
        for (int depth = 0; depth < 2; depth++)
            CHECK(!pthread_mutex_unlock(&recursive));
        CHECK(!(i % 4 == 0   ? pthread_rwlock_wrlock(&shared)
                : i % 4 == 1 ? pthread_rwlock_timedrdlock(&shared, &real)
                : i % 4 == 2 ? pthread_rwlock_clockwrlock(&shared, CLOCK_MONOTONIC, &steady)
                             : pthread_rwlock_rdlock(&shared)));
        CHECK(!pthread_rwlock_unlock(&shared));
        CHECK(!pthread_spin_lock(&spinning));
        CHECK(!pthread_spin_unlock(&spinning));
        CHECK(!(i % 2 ? mtx_lock(&modern) : mtx_timedlock(&modern, &real)));
        CHECK(!mtx_unlock(&modern));
        CHECK(!(i % 2 ? sem_wait(&counted) : sem_timedwait(&counted, &real)));
        CHECK(!sem_post(&counted));
    }
    CHECK(pthread_mutex_trylock(&refused) == EBUSY);
    CHECK(pthread_mutex_timedlock(&refused, &(struct timespec){0}) == ETIMEDOUT);
    return unused;
}

static void run_kinds(char **unused)
{
    const long all = (long)THREAD_COUNT * ROUNDS;

    (void)unused;
    CHECK(!pthread_spin_init(&spinning, 0));
    CHECK(!mtx_init(&modern, mtx_timed));
    CHECK(!sem_init(&counted, 0, 2));
    CHECK(!pthread_mutex_lock(&refused));
    run_threads(THREAD_COUNT, use_all);
    tell("plain", all, all, 0);
    tell("recursive", 2 * all, 2 * all, 0);
    tell("shared", all, all, 0);
    tell("spinning", all, all, 0);
    tell("modern", all, all, 0);
    tell("counted", all, all, 0);
    tell("refused", 1, 0, 2L * THREAD_COUNT);
}

static void take(pthread_mutex_t *mutex, int count)
{
    while (count--) {
        CHECK(!pthread_mutex_lock(mutex));
        CHECK(!pthread_mutex_unlock(mutex));
    }
}

SITE pthread_mutex_t *site_early(void)
{
    pthread_mutex_t *mutex = used(malloc(sizeof(pthread_mutex_t)));

    CHECK(!pthread_mutex_init(mutex, NULL));
    return mutex;
}

SITE void site_late(pthread_mutex_t *mutex)
{
    CHECK(!pthread_mutex_init(mutex, NULL));
}

SITE void site_bare(pthread_mutex_t *mutex)
{
    memset(mutex, 0, sizeof(pthread_mutex_t));
    CHECK(!pthread_mutex_lock(mutex));
    CHECK(!pthread_mutex_unlock(mutex));
}

#define LOCAL_SITE(name)                                                                           \
    SITE void name(void)                                                                           \
    {                                                                                              \
        pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;                                         \
                                                                                                   \
        CHECK(!pthread_mutex_lock(&mutex));                                                        \
        CHECK(!pthread_mutex_unlock(&mutex));                                                      \
    }

LOCAL_SITE(site_one_frame)
LOCAL_SITE(site_another_frame)

static void run_frames(char **unused)
{
    (void)unused;
    site_one_frame();
    site_another_frame();
}

/* Four locks have one address in turn, and are taken 3, 5, 1 and 2 times. */
static void run_reuse(char **unused)
{
    pthread_mutex_t *mutex = site_early();

    (void)unused;
    take(mutex, 3);
    site_late(mutex);
    take(mutex, 5);
    CHECK(!pthread_mutex_destroy(mutex));
    site_bare(mutex);
    free(mutex);
    mutex = used(malloc(sizeof(pthread_mutex_t)));
    site_bare(mutex);
    take(mutex, 1);
    free(mutex);
}

/* All are alive at once, or with an argument, each is destroyed before the next is made. */
static void run_million(char **arguments)
{
    pthread_mutex_t *mutexes = used(calloc(1000000, sizeof(pthread_mutex_t)));

    for (int i = 0; i < 1000000; i++) {
        site_late(&mutexes[i]);
        take(&mutexes[i], 1);
        if (arguments[0])
            CHECK(!pthread_mutex_destroy(&mutexes[i]));
    }
    free(mutexes);
}

static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static void let_go(void *mutex)
{
    CHECK(!pthread_mutex_unlock(mutex));
    say("cleaned");
}

static void *wait_for_condition(void *unused)
{
    CHECK(!pthread_mutex_lock(&plain));
    pthread_cleanup_push(let_go, &plain);
    pthread_cond_wait(&never, &plain);
    pthread_cleanup_pop(0);
    return unused;
}

static void *wait_for_semaphore(void *unused)
{
    sem_wait(&counted);
    return unused;
}

static void *wait_for_input(void *ends)
{
    char byte;

    CHECK(!pthread_mutex_lock(&recursive));
    pthread_cleanup_push(let_go, &recursive);
    CHECK(read(*(int *)ends, &byte, 1) == 1);
    pthread_cleanup_pop(0);
    return NULL;
}

/* The waits last 0.1 s, and the program 0.9 s more. */
static void run_cancel(char **unused)
{
    int ends[2];

    (void)unused;
    CHECK(!sem_init(&counted, 0, 0));
    CHECK(!pipe(ends));

    pthread_t threads[] = {start_thread_or_die(wait_for_condition, NULL),
                           start_thread_or_die(wait_for_semaphore, NULL),
                           start_thread_or_die(wait_for_input, ends)};

    usleep(100000);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        CHECK(!pthread_cancel(threads[i]));
        CHECK(join(threads[i]) == PTHREAD_CANCELED);
    }
    usleep(900000);
}

/* Each child takes its first lock right after a flood of records. */
static void run_flood(char **unused)
{
    (void)unused;
    for (int child = 0; child < 20; child++) {
        if (fork() == 0) {
            for (int i = 0; i < ROUNDS; i++) {
                void *volatile block = malloc(1);

                free(block);
            }
            _exit(pthread_mutex_lock(&plain));
        }
        CHECK(wait(NULL) > 0);
    }
}

static void *visit(void *count)
{
    for (int i = 0; i < *(int *)count; i++) {
        void *volatile block = malloc(1);

        free(block);
        CHECK(!pthread_mutex_lock(&plain));
        CHECK(!pthread_mutex_unlock(&plain));
        usleep(i ? 10000 : 0);
    }
    return NULL;
}

/* 4,000 threads allocate and lock once each. The last one does so 400 times, for 4 s. */
static void run_crowd(char **unused)
{
    (void)unused;
    for (int i = 0; i <= 4000; i++)
        join(start_thread_or_die(visit, &(int){i < 4000 ? 1 : 400}));
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"kinds", run_kinds},   {"reuse", run_reuse},
                                        {"frames", run_frames}, {"million", run_million},
                                        {"cancel", run_cancel}, {"flood", run_flood},
                                        {"crowd", run_crowd}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
