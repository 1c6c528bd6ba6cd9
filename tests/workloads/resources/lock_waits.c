/* lock_waits MODE: makes threads wait for each other, and prints what it has measured itself. */
#include "../sites.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

enum {
    ROUNDS = 10,
};

static pthread_mutex_t first_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t *pair[] = {&first_lock, &second_lock};
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t meeting;
static atomic_bool is_over;
static _Atomic int64_t waited_ns;
static _Atomic int64_t held_ns[2];

static void tell(const char *name, int64_t time_ns)
{
    printf("%s %lld\n", name, (long long)time_ns);
}

static void hold(_Atomic int64_t *sum_ns, int length_ms)
{
    int64_t start_ns = now_ns();

    pthread_barrier_wait(&meeting);
    usleep(length_ms * 1000);
    *sum_ns += now_ns() - start_ns;
}

/* Each ends in the unlock, which the compiler may make a jump. */
SITE void site_long_hold(void)
{
    pthread_mutex_lock(&first_lock);
    hold(&held_ns[0], 30);
    pthread_mutex_unlock(&first_lock);
}

SITE void site_short_hold(void)
{
    pthread_mutex_lock(&first_lock);
    hold(&held_ns[1], 10);
    pthread_mutex_unlock(&first_lock);
}

SITE void site_reader(void)
{
    pthread_rwlock_rdlock(&table_lock);
    hold(&held_ns[0], 20);
    pthread_rwlock_unlock(&table_lock);
}

SITE void site_waiter(int is_writer)
{
    int64_t start_ns = now_ns();

    CHECK(!(is_writer ? pthread_rwlock_wrlock(&table_lock) : pthread_mutex_lock(&first_lock)));
    waited_ns += now_ns() - start_ns;
    CHECK(!(is_writer ? pthread_rwlock_unlock(&table_lock) : pthread_mutex_unlock(&first_lock)));
}

static void *wait_each_round(void *is_writer)
{
    pthread_setname_np(pthread_self(), "waiter");
    for (int i = 0; i < 2 * ROUNDS; i++) {
        pthread_barrier_wait(&meeting);
        site_waiter(is_writer != NULL);
        pthread_barrier_wait(&meeting);
    }
    return NULL;
}

SITE void run_planted(char **is_shared)
{
    pthread_t waiter = start_thread_or_die(wait_each_round, *is_shared);

    for (int i = 0; i < 2 * ROUNDS; i++) {
        (*is_shared ? site_reader : i % 2 ? site_short_hold : site_long_hold)();
        pthread_barrier_wait(&meeting);
    }
    join(waiter);
    tell("site_waiter", waited_ns);
    tell(*is_shared ? "site_reader" : "site_long_hold", held_ns[0]);
    tell("site_short_hold", held_ns[1]);
}

static void run_condition(char **unused)
{
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    struct timespec limit;

    (void)unused;
    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_sec++;
    pthread_mutex_lock(&first_lock);
    CHECK(pthread_cond_clockwait(&never, &first_lock, CLOCK_MONOTONIC, &limit) == ETIMEDOUT);
    pthread_mutex_unlock(&first_lock);
}

SITE void site_append(void)
{
    int64_t start_ns = now_ns();

    pthread_mutex_lock(&first_lock);
    waited_ns += now_ns() - start_ns;
    pthread_mutex_unlock(&first_lock);
}

static void *append_until_over(void *unused)
{
    int64_t start_ns = now_ns();

    for (; !is_over; usleep(200))
        site_append();
    held_ns[0] += now_ns() - start_ns;
    return unused;
}

SITE void site_commit(int fd)
{
    pthread_mutex_lock(&first_lock);
    fsync(fd);
    pthread_mutex_unlock(&first_lock);
}

/* Prints the waiters' time in waiting, and in all. It runs for a second, or that many. */
static void run_sync(char **seconds)
{
    static char block[1 << 20];
    pthread_t threads[] = {start_thread_or_die(append_until_over, NULL),
                           start_thread_or_die(append_until_over, NULL)};
    int fd = open("journal", O_WRONLY | O_CREAT, 0600);

    for (int64_t end_ns = now_ns() + INT64_C(1000000000) * (*seconds ? number(*seconds) : 1);
         now_ns() < end_ns; usleep(1000)) {
        CHECK(pwrite(fd, block, sizeof block, 0) == sizeof block);
        site_commit(fd);
    }
    is_over = 1;
    join(threads[0]);
    join(threads[1]);
    tell("waited", waited_ns);
    tell("lived", held_ns[0]);
}

SITE void *site_forwards(void *unused)
{
    pthread_setname_np(pthread_self(), "forwards");
    pthread_mutex_lock(pair[0]);
    pthread_barrier_wait(&meeting);
    CHECK(!pthread_mutex_lock(pair[1]));
    return unused;
}

SITE void *site_backwards(void *unused)
{
    pthread_setname_np(pthread_self(), "backwards");
    pthread_mutex_lock(pair[1]);
    pthread_barrier_wait(&meeting);
    CHECK(!pthread_mutex_lock(pair[0]));
    return unused;
}

/* A third thread waits behind the two, and is no part of their cycle. */
static void run_deadlock(char **seconds)
{
    start_thread_or_die(site_forwards, NULL);
    start_thread_or_die(site_backwards, NULL);
    usleep(50000);
    start_thread_or_die(append_until_over, NULL);
    sleep((unsigned)number(*seconds));
}

/* The same between two locks that come too late to have counters. */
static void run_crowded(char **seconds)
{
    pthread_mutex_t *mutexes = used(calloc(10000, sizeof(pthread_mutex_t)));

    for (int i = 0; i < 10000; i++)
        pthread_mutex_init(&mutexes[i], NULL);
    pair[0] = &mutexes[9998];
    pair[1] = &mutexes[9999];
    run_deadlock(seconds);
}

static void *take_both_in_order(void *unused)
{
    pthread_mutex_lock(&first_lock);
    pthread_mutex_lock(&second_lock);
    usleep(300000);
    pthread_mutex_unlock(&second_lock);
    pthread_mutex_unlock(&first_lock);
    return unused;
}

static void run_queue(char **unused)
{
    (void)unused;
    run_threads(3, take_both_in_order);
}

static void *take_briefly(void *unused)
{
    for (int i = 0; i < 500000; i++) {
        pthread_mutex_lock(&first_lock);
        SPIN(100);
        pthread_mutex_unlock(&first_lock);
        SPIN(300);
    }
    return unused;
}

static void *hold_long(void *unused)
{
    for (int i = 0; i < 40; i++) {
        pthread_mutex_lock(&second_lock);
        usleep(10000);
        pthread_mutex_unlock(&second_lock);
        usleep(100);
    }
    return unused;
}

static void *take_either(void *index)
{
    return ((intptr_t)index < 2 ? take_briefly : hold_long)(NULL);
}

/* Two threads share a busy lock with a very short hold, and two a quiet one with a long hold. */
static void run_ranks(char **unused)
{
    (void)unused;
    run_threads(4, take_either);
}

SITE void *site_quick_reader(void *unused)
{
    for (; !is_over; usleep(2000)) {
        CHECK(!pthread_rwlock_rdlock(&table_lock));
        CHECK(!pthread_rwlock_unlock(&table_lock));
    }
    return unused;
}

static void *wait_to_write(void *unused)
{
    site_waiter(1);
    return unused;
}

SITE void run_readers(char **unused)
{
    (void)unused;
    pthread_rwlock_rdlock(&table_lock);

    pthread_t quick = start_thread_or_die(site_quick_reader, NULL);
    pthread_t writer = start_thread_or_die(wait_to_write, NULL);

    usleep(300000);
    pthread_rwlock_unlock(&table_lock);
    join(writer);
    is_over = 1;
    join(quick);
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

/* A few long holds hide among a million short ones. */
static void run_mixed(char **has_threads)
{
    if (*has_threads)
        start_thread_or_die(idle, NULL);
    for (int i = 1; i <= 1000000; i++) {
        pthread_mutex_lock(&first_lock);
        if (i % 10000 == 0) {
            int64_t start_ns = now_ns();

            usleep(15000);
            held_ns[0] += now_ns() - start_ns;
        }
        pthread_mutex_unlock(&first_lock);
    }
    tell("held", held_ns[0]);
}

static void *unlock_later(void *unused)
{
    usleep(600000);
    pthread_mutex_unlock(&first_lock);
    return unused;
}

static void run_handover(char **unused)
{
    (void)unused;
    start_thread_or_die(unlock_later, NULL);
    for (int i = 0; i < 2; i++)
        pthread_mutex_lock(&first_lock);
}

static sigjmp_buf way_out;

static void jump_out(int signal_number)
{
    siglongjmp(way_out, signal_number);
}

/* It waits for a lock that it holds, until a signal takes it away. */
static void run_jump(char **unused)
{
    int64_t start_ns = now_ns();

    (void)unused;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = jump_out}, NULL);
    pthread_mutex_lock(&first_lock);
    if (!sigsetjmp(way_out, 1)) {
        ualarm(50000, 0);
        pthread_mutex_lock(&first_lock);
    }
    tell("waited", now_ns() - start_ns);
    usleep(500000);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"planted", run_planted},   {"condition", run_condition}, {"sync", run_sync},
        {"deadlock", run_deadlock}, {"queue", run_queue},         {"ranks", run_ranks},
        {"readers", run_readers},   {"mixed", run_mixed},         {"handover", run_handover},
        {"jump", run_jump},         {"crowded", run_crowded}};

    (void)count;
    pthread_barrier_init(&meeting, NULL, 2);
    return run_mode(arguments, modes, COUNT_OF(modes));
}
