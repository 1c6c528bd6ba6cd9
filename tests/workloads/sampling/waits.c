/* waits KIND [NUMBER]: threads that spend their time waiting, each in a way that its name tells.
 * It exits with 4 if a wait is interrupted. */
#include "../workload.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

static pthread_mutex_t held_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t held_rwlock = PTHREAD_RWLOCK_INITIALIZER;
static int listener_fd;

static int64_t wall_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

FRAME void compute(long length_us)
{
    for (int64_t end_us = wall_us() + length_us; wall_us() < end_us;)
        SPIN(20000);
}

FRAME void take_nap(long length_us)
{
    if (nanosleep(&(struct timespec){.tv_nsec = length_us * 1000}, NULL) != 0)
        exit(4);
}

/* Computes for a quarter of each period, and prints the percentage that it really was. */
FRAME void alternate(long period_us, long length_ms)
{
    int64_t start_us = wall_us();
    int64_t computed_us = 0;

    while (wall_us() < start_us + length_ms * 1000) {
        int64_t before_us = wall_us();

        compute(period_us / 4);
        computed_us += wall_us() - before_us;
        take_nap(period_us * 3 / 4);
    }
    printf("%.2f\n", 100.0 * (double)computed_us / (double)(wall_us() - start_us));
}

FRAME void *wait_for_job(void *name)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;

    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(&mutex);
    while (pthread_cond_wait(&has_job, &mutex) == 0)
        continue;
    return NULL;
}

static struct sockaddr_in listen_on_loopback(int *fd)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;

    *fd = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(*fd, (struct sockaddr *)&address, length) != 0 || listen(*fd, 4) != 0 ||
        getsockname(*fd, (struct sockaddr *)&address, &length) != 0)
        abort();
    return address;
}

/* The peer never accepts, so nothing ever comes. */
static int connect_to_silence(void)
{
    int peer_fd;
    struct sockaddr_in address = listen_on_loopback(&peer_fd);
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        abort();
    return fd;
}

static int lock_file(void)
{
    return flock(open("lock file", O_CREAT | O_RDWR, 0600), LOCK_EX);
}

/* A parent waits for its vfork child uninterruptibly, as it would for a disk. */
static int hold_parent(void *unused)
{
    (void)unused;
    return (int)sleep(300);
}

FRAME void *block(void *name)
{
    static char child_stack[1 << 16];
    char byte;

    pthread_setname_np(pthread_self(), name);
    if (!strcmp(name, "mutex"))
        pthread_mutex_lock(&held_mutex);
    else if (!strcmp(name, "rwlock"))
        pthread_rwlock_rdlock(&held_rwlock);
    else if (!strcmp(name, "flock"))
        lock_file();
    else if (!strcmp(name, "accept"))
        accept(listener_fd, NULL, NULL);
    else if (!strcmp(name, "recv"))
        recv(connect_to_silence(), &byte, 1, 0);
    else if (!strcmp(name, "poll"))
        poll(&(struct pollfd){connect_to_silence(), POLLIN, 0}, 1, -1);
    else if (!strcmp(name, "fifo") && mkfifo("fifo", 0600) == 0)
        return (void *)read(open("fifo", O_RDWR), &byte, 1);
    else if (!strcmp(name, "vfork") &&
             clone(hold_parent, child_stack + sizeof child_stack, CLONE_VFORK, NULL) > 0)
        return NULL;
    exit(4);
}

static void *run_and_leave(void *unused)
{
    pthread_setname_np(pthread_self(), "leaver");
    wait_for_go();
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + 7);
    for (int i = 0; i < 50; i++)
        take_nap(10000);
    return unused;
}

static void run_zoo(void)
{
    static char *const names[] = {"mutex", "rwlock", "flock", "accept",
                                  "recv",  "poll",   "fifo",  "vfork"};

    pthread_mutex_lock(&held_mutex);
    pthread_rwlock_wrlock(&held_rwlock);
    lock_file();

    int port = ntohs(listen_on_loopback(&listener_fd).sin_port);

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        start_thread_or_die(block, names[i]);
    start_thread_or_die(wait_for_job, "condition");
    pthread_join(start_thread_or_die(run_and_leave, NULL), NULL);
    printf("%d\n", port);
    fflush(stdout);
    for (;;)
        compute(1000);
}

int main(int count, char **arguments)
{
    const char *kind = count > 1 ? arguments[1] : "";
    long number = number_argument(count, arguments, 2, 0);

    if (!strcmp(kind, "zoo"))
        run_zoo();
    for (long i = 0; !strcmp(kind, "pool") && i < number; i++)
        start_thread_or_die(wait_for_job, "pool");
    wait_for_go();
    if (!strcmp(kind, "quarter"))
        alternate(number, 3000);
    else if (!strcmp(kind, "nap"))
        take_nap(number);
    else
        alternate(40000, 1000000);
    return 0;
}
