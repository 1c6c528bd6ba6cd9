/* hidden MODE MILLISECONDS: does for that long what the hooks can or can't see.
 *
 *   pool      idle workers on a condition variable and a semaphore, and a filled cache: all is seen
 *   mutex     a thread waits for a mutex whose owner sleeps: all is seen
 *   futex     a thread waits for a lock that is built on a futex
 *   stdio     a thread waits for libc's lock of a stream
 *   join      a thread waits for a mutex whose owner is joining it
 *   reader    two readers each wait to write the other's lock
 *   read      a thread waits in a read of a pipe, which never returns
 *   reads     a thread waits in reads that return: all is seen
 *   raw       the same with raw system calls
 *   poll      a thread waits in poll for a pipe
 *   touch     RSS grows as a block from the start is written
 *   doubling  one buffer is filled, and doubles when it is full */
#include "../workload.h"

#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/syscall.h>

enum {
    STEP_MS = 10,
    STEP_BYTES = 100 << 10,
    CACHE_BYTES = 20 << 20,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t tables[2] = {PTHREAD_RWLOCK_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER};
static pthread_barrier_t both_read;
static sem_t jobs;
static int ends[2];
static char *volatile kept;

FRAME void *await_condition(void *unused)
{
    pthread_mutex_lock(&mutex);
    for (;;)
        pthread_cond_wait(&has_work, &mutex);
    return unused;
}

FRAME void *await_job(void *unused)
{
    for (;;)
        sem_wait(&jobs);
    return unused;
}

FRAME void *take_mutex(void *unused)
{
    pthread_mutex_lock(&mutex);
    return unused;
}

FRAME void *take_futex(void *unused)
{
    static int word = 1;

    syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL);
    return unused;
}

FRAME void *write_line(void *unused)
{
    fputs("line\n", stderr);
    return unused;
}

FRAME void *join_waiter(void *unused)
{
    pthread_mutex_lock(&mutex);
    pthread_join(start_thread_or_die(take_mutex, NULL), NULL);
    return unused;
}

FRAME void *read_then_write(void *own)
{
    pthread_rwlock_rdlock(own);
    pthread_barrier_wait(&both_read);
    pthread_rwlock_wrlock(own == tables ? &tables[1] : &tables[0]);
    return NULL;
}

FRAME void *read_pipe(void *mode)
{
    char byte;

    if (!strcmp(mode, "poll"))
        poll(&(struct pollfd){.fd = ends[0], .events = POLLIN}, 1, -1);
    while (strcmp(mode, "raw") ? read(ends[0], &byte, 1) : syscall(SYS_read, ends[0], &byte, 1))
        continue;
    return NULL;
}

FRAME void *feed_pipe(void *unused)
{
    while (write(ends[1], "", 1) == 1)
        usleep(STEP_MS * 1000);
    return unused;
}

static void start_reader(char *mode)
{
    if (pipe(ends) != 0)
        abort();
    start_thread_or_die(read_pipe, mode);
    if (!strcmp(mode, "reads") || !strcmp(mode, "raw"))
        start_thread_or_die(feed_pipe, NULL);
}

static void start_pool(void)
{
    kept = memset(malloc(CACHE_BYTES), 1, CACHE_BYTES);
    sem_init(&jobs, 0, 0);
    for (int i = 0; i < 3; i++) {
        start_thread_or_die(await_condition, NULL);
        start_thread_or_die(await_job, NULL);
    }
    pthread_cond_signal(&has_work);
    sem_post(&jobs);
}

FRAME void grow(long step_count, size_t size_bytes)
{
    kept = malloc(size_bytes);
    for (size_t used = 0; step_count--; used += STEP_BYTES) {
        if (used + STEP_BYTES > size_bytes)
            kept = realloc(kept, size_bytes *= 2);
        memset(kept + used, 1, STEP_BYTES);
        usleep(STEP_MS * 1000);
    }
    _exit(0);
}

int main(int count, char **arguments)
{
    const char *mode = arguments[1];
    long length_ms = number_argument(count, arguments, 2, 1000);

    if (!strcmp(mode, "pool")) {
        start_pool();
    } else if (!strcmp(mode, "mutex")) {
        pthread_mutex_lock(&mutex);
        start_thread_or_die(take_mutex, NULL);
    } else if (!strcmp(mode, "futex")) {
        start_thread_or_die(take_futex, NULL);
    } else if (!strcmp(mode, "stdio")) {
        flockfile(stderr);
        start_thread_or_die(write_line, NULL);
    } else if (!strcmp(mode, "join")) {
        start_thread_or_die(join_waiter, NULL);
    } else if (!strcmp(mode, "reader")) {
        pthread_barrier_init(&both_read, NULL, 2);
        start_thread_or_die(read_then_write, &tables[0]);
        start_thread_or_die(read_then_write, &tables[1]);
    } else if (!strcmp(mode, "touch") || !strcmp(mode, "doubling")) {
        grow(length_ms / STEP_MS,
             STEP_BYTES * (size_t)(strcmp(mode, "touch") ? 1 : length_ms / STEP_MS));
    } else {
        start_reader(arguments[1]);
    }
    wait_for_go();
    usleep((useconds_t)length_ms * 1000);
    _exit(0);
}
