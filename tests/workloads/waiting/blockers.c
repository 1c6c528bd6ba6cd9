/* Threads that others keep waiting, in ways that need no hooks to be seen. */
#include "../sites.h"

#include <netinet/in.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>

enum {
    HOLD_US = 600000,
    STEP_US = 20000,
    STEPS = 40,
    POOL_THREADS = 3,
};

static pthread_mutex_t plain_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t other_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t timed_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t queue_has_work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t meeting;
static pthread_mutex_t *shared_lock;
static sem_t jobs;
static int semaphore_set;
static int work_count;

#define NAMED(name) prctl(PR_SET_NAME, name)

SITE void *wait_for_mutex(void *unused)
{
    pthread_mutex_lock(&plain_lock);
    pthread_mutex_unlock(&plain_lock);
    return unused;
}

SITE void *wait_for_timed(void *unused)
{
    struct timespec limit = {time(NULL) + 60, 0};

    CHECK(pthread_mutex_timedlock(&timed_lock, &limit) == 0);
    pthread_mutex_unlock(&timed_lock);
    return unused;
}

SITE void *wait_for_reading(void *unused)
{
    pthread_rwlock_rdlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
    return unused;
}

SITE void *wait_for_writing(void *unused)
{
    pthread_rwlock_wrlock(&table_lock);
    pthread_rwlock_unlock(&table_lock);
    return unused;
}

SITE void *wait_for_barrier(void *unused)
{
    pthread_barrier_wait(&meeting);
    return unused;
}

SITE void *wait_for_stream(void *unused)
{
    flockfile(stderr);
    funlockfile(stderr);
    return unused;
}

SITE void *wait_for_file(void *unused)
{
    CHECK(flock(create("lock file"), LOCK_EX) == 0);
    return unused;
}

SITE void *wait_for_set(void *unused)
{
    CHECK(semop(semaphore_set, &(struct sembuf){.sem_op = -1}, 1) == 0);
    return unused;
}

SITE void *wait_for_shared(void *unused)
{
    pthread_mutex_lock(shared_lock);
    pthread_mutex_unlock(shared_lock);
    return unused;
}

SITE void *wait_for_work(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    while (!work_count)
        pthread_cond_wait(&queue_has_work, &queue_lock);
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

SITE void *wait_for_job(void *unused)
{
    sem_wait(&jobs);
    return unused;
}

static void share_lock(void)
{
    pthread_mutexattr_t shared;

    shared_lock = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    CHECK(pthread_mutex_init(shared_lock, &shared) == 0);
}

static pid_t start_child(void *(*run)(void *))
{
    pid_t child = fork();

    if (!child)
        _exit(run(NULL) != NULL);
    return child;
}

SITE void release_all(int fd)
{
    pthread_mutex_unlock(&plain_lock);
    pthread_mutex_unlock(&timed_lock);
    pthread_rwlock_unlock(&table_lock);
    pthread_barrier_wait(&meeting);
    funlockfile(stderr);
    CHECK(flock(fd, LOCK_UN) == 0);
    CHECK(semop(semaphore_set, &(struct sembuf){.sem_op = 1}, 1) == 0);
    pthread_mutex_unlock(shared_lock);
}

/* Each waiter is kept out for HOLD_US. Two processes wait for the shared lock. */
static void hold_all(char **arguments)
{
    void *(*const waiters[])(void *) = {wait_for_mutex,   wait_for_timed,   wait_for_reading,
                                        wait_for_writing, wait_for_barrier, wait_for_stream,
                                        wait_for_file,    wait_for_set};
    pthread_t threads[COUNT_OF(waiters)];
    int fd = create("lock file");

    (void)arguments;
    share_lock();
    pthread_mutex_lock(shared_lock);

    pid_t children[] = {start_child(wait_for_shared), start_child(wait_for_shared)};

    CHECK((semaphore_set = semget(IPC_PRIVATE, 1, 0600)) >= 0);
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_mutex_lock(&plain_lock);
    pthread_mutex_lock(&timed_lock);
    pthread_rwlock_wrlock(&table_lock);
    flockfile(stderr);
    CHECK(flock(fd, LOCK_EX) == 0);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        threads[i] = start_thread_or_die(waiters[i], NULL);
    usleep(HOLD_US);
    release_all(fd);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        join(threads[i]);
    expect_success(children[0]);
    expect_success(children[1]);
    semctl(semaphore_set, 0, IPC_RMID);
    usleep(HOLD_US / 2); /* or its wake-ups look like those of an exit */
}

SITE void signal_and_dawdle(void)
{
    pthread_mutex_lock(&queue_lock);
    work_count = 1;
    pthread_cond_signal(&queue_has_work);
    usleep(HOLD_US);
    pthread_mutex_unlock(&queue_lock);
}

/* The waiter is idle at first, and then can't get its mutex back. */
static void keep_mutex_after_signal(char **arguments)
{
    pthread_t thread = start_thread_or_die(wait_for_work, NULL);

    (void)arguments;
    usleep(HOLD_US / 2);
    signal_and_dawdle();
    join(thread);
}

static void idle_in_pool(char **arguments)
{
    sem_init(&jobs, 0, 0);
    for (int i = 0; i < POOL_THREADS; i++) {
        start_thread_or_die(wait_for_work, NULL);
        start_thread_or_die(wait_for_job, NULL);
    }
    usleep((useconds_t)number(arguments[0]) * 1000);
}

SITE void *lock_forwards(void *is_rwlock)
{
    NAMED("forwards");
    pthread_mutex_lock(&plain_lock);
    pthread_barrier_wait(&meeting);
    if (is_rwlock)
        pthread_rwlock_rdlock(&table_lock);
    else
        pthread_mutex_lock(&other_lock);
    return NULL;
}

SITE void *lock_backwards(void *is_rwlock)
{
    NAMED("backwards");
    if (is_rwlock)
        pthread_rwlock_wrlock(&table_lock);
    else
        pthread_mutex_lock(&other_lock);
    pthread_barrier_wait(&meeting);
    pthread_mutex_lock(&plain_lock);
    return NULL;
}

static void hang(char **arguments)
{
    const char *kind = arguments[0];
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    if (!strcmp(kind, "inheriting"))
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
    if (!strcmp(kind, "robust"))
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK(pthread_mutex_init(&other_lock, &attributes) == 0);
    pthread_barrier_init(&meeting, NULL, 2);
    start_thread_or_die(lock_forwards, strcmp(kind, "rwlock") ? NULL : &table_lock);
    join(start_thread_or_die(lock_backwards, strcmp(kind, "rwlock") ? NULL : &table_lock));
}

static _Noreturn void queue_behind_deadlock(char **arguments)
{
    (void)arguments;
    pthread_barrier_init(&meeting, NULL, 2);
    start_thread_or_die(lock_forwards, NULL);
    start_thread_or_die(lock_backwards, NULL);
    for (;;)
        wait_for_mutex(NULL);
}

SITE void *leave_locked(void *unused)
{
    pthread_mutex_lock(&plain_lock);
    return unused;
}

static void abandon_lock(char **arguments)
{
    (void)arguments;
    join(start_thread_or_die(leave_locked, NULL));
    join(start_thread_or_die(wait_for_mutex, NULL));
}

/* A chain: the front waits on a socket for the middle, which waits on a pipe for the back, a
 * process that sleeps. */
static int pipe_fds[2];

SITE void think(void)
{
    usleep(STEP_US);
}

SITE void send_result(void)
{
    CHECK(write(pipe_fds[1], "r", 1) == 1);
}

static void *run_back(void *unused)
{
    for (int i = 0; i < STEPS; i++) {
        think();
        send_result();
    }
    return unused;
}

SITE void await_result(void)
{
    char byte;

    CHECK(read(pipe_fds[0], &byte, 1) == 1);
}

SITE void send_reply(int fd)
{
    CHECK(write(fd, "r", 1) == 1);
}

static void *run_middle(void *listener)
{
    int fd = accept((int)(intptr_t)listener, NULL, NULL);

    NAMED("middle");
    for (int i = 0; i < STEPS; i++) {
        await_result();
        send_reply(fd);
    }
    return NULL;
}

SITE void await_reply(int fd)
{
    char byte;

    CHECK(read(fd, &byte, 1) == 1);
}

static void run_chain(char **arguments)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    (void)arguments;
    CHECK(pipe(pipe_fds) == 0);
    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0);
    CHECK(listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);

    pid_t back = start_child(run_back);
    pthread_t middle = start_thread_or_die(run_middle, (void *)(intptr_t)listener);

    CHECK(connect(fd, (struct sockaddr *)&address, size) == 0);
    for (int i = 0; i < STEPS; i++)
        await_reply(fd);
    join(middle);
    expect_success(back);
}

static void *run_last_step(void *unused)
{
    usleep(HOLD_US);
    send_result();
    return unused;
}

/* The waker ends right after the wake-up, and the process goes on. */
static void take_last_result(char **arguments)
{
    (void)arguments;
    CHECK(pipe(pipe_fds) == 0);
    start_thread_or_die(run_last_step, NULL);
    await_result();
    usleep(HOLD_US / 2);
}

static _Noreturn void *hold_half_the_time(void *unused)
{
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&plain_lock);
        usleep(STEP_US);
        pthread_mutex_unlock(&plain_lock);
        usleep(STEP_US);
    }
}

/* Whenever it has the chance, it switches very often. */
static _Noreturn void keep_asking(char **arguments)
{
    (void)arguments;
    start_thread_or_die(hold_half_the_time, NULL);
    for (;; usleep(1))
        wait_for_mutex(NULL);
}

SITE void wait_in_two_ways(char **arguments)
{
    struct pollfd none[] = {{.fd = -1}, {.fd = -1}};

    (void)arguments;
    usleep(HOLD_US / 2);
    CHECK(poll(none, COUNT_OF(none), HOLD_US / 2000) == 0);
}

static int listener;

static void *accept_in_turn(void *unused)
{
    pthread_mutex_lock(&queue_lock);
    close(accept(listener, NULL, NULL));
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

static void share_listener(char **arguments)
{
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind(listener, &(struct sockaddr){AF_UNIX, ""}, sizeof(sa_family_t)) == 0);
    CHECK(listen(listener, 1) == 0);
    for (int i = 0; i < POOL_THREADS; i++)
        start_thread_or_die(accept_in_turn, NULL);
    usleep((useconds_t)number(arguments[0]) * 1000);
}

SITE void hold_for_nap(void)
{
    pthread_mutex_lock(&plain_lock);
    usleep(STEP_US);
    pthread_mutex_unlock(&plain_lock);
}

SITE void hold_for_sync(int fd)
{
    pthread_mutex_lock(&plain_lock);
    for (int64_t end_ns = now_ns() + STEP_US * INT64_C(400); now_ns() < end_ns;) {
        CHECK(pwrite(fd, "entry", 5, 0) == 5);
        CHECK(fdatasync(fd) == 0);
    }
    pthread_mutex_unlock(&plain_lock);
}

static void *keep_wanting(void *unused)
{
    for (;; usleep(STEP_US / 100))
        wait_for_mutex(NULL);
    return unused;
}

static void hold_in_two_ways(char **arguments)
{
    int fd = create("log");

    (void)arguments;
    start_thread_or_die(keep_wanting, NULL);
    for (int i = 0; i < STEPS; i++) {
        hold_for_nap();
        usleep(STEP_US / 10);
        hold_for_sync(fd);
        usleep(STEP_US / 10);
    }
}

SITE void *wait_first(void *lock)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    return NULL;
}

SITE void *wait_in_crowd(void *lock)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    return lock;
}

static void gather_crowd(char **arguments)
{
    pthread_mutex_t nameless = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[1 + 2 * POOL_THREADS];

    (void)arguments;
    pthread_mutex_lock(&nameless);
    threads[0] = start_thread_or_die(wait_first, &nameless);
    usleep(HOLD_US / 2);
    for (size_t i = 1; i < COUNT_OF(threads); i++)
        threads[i] = start_thread_or_die(wait_in_crowd, &nameless);
    usleep(HOLD_US / 2);
    pthread_mutex_unlock(&nameless);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"kinds", hold_all},
                                        {"retake", keep_mutex_after_signal},
                                        {"pool", idle_in_pool},
                                        {"turns", share_listener},
                                        {"holders", hold_in_two_ways},
                                        {"crowd", gather_crowd},
                                        {"hang", hang},
                                        {"queue", queue_behind_deadlock},
                                        {"abandon", abandon_lock},
                                        {"chain", run_chain},
                                        {"last", take_last_result},
                                        {"asking", keep_asking},
                                        {"two-ways", wait_in_two_ways}};

    (void)count;
    if (getenv("WAIT_FOR_GO"))
        say("ready");
    return run_mode(arguments, modes, COUNT_OF(modes));
}
