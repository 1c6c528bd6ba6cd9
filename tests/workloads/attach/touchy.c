/* touchy [MICROSECONDS]: notices if a profiler disturbs it. It alternates work with waits that fail
 * with EINTR after any stop, and counts real-time signals, until standard input has a line. Then it
 * prints the number of signals, of waits that expired, and of waits that failed.
 *
 * With an argument, every wait has that timeout, and one more line for each kind of wait gives how
 * many microseconds each took. */
#include "../workload.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum {
    MAX_TIMED_WAITS = 4096,
};

struct waiter {
    int poller;
    int sockets[2];
};

struct wait_kind {
    bool (*expires)(const struct waiter *waiter, long timeout_us);
    long timeout_us;
    atomic_long count;
    atomic_long lengths_us[MAX_TIMED_WAITS];
};

static atomic_long signal_count;
static atomic_long expired_count;
static atomic_long failed_count;

static void count_signal(int number)
{
    (void)number;
    signal_count++;
}

static bool poll_expires(const struct waiter *waiter, long timeout_us)
{
    struct epoll_event event;

    return epoll_wait(waiter->poller, &event, 1, (int)(timeout_us / 1000)) == 0;
}

static bool signal_wait_expires(const struct waiter *waiter, long timeout_us)
{
    sigset_t awaited;

    (void)waiter;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR2);
    return sigtimedwait(&awaited, NULL, &(struct timespec){.tv_nsec = timeout_us * 1000}) < 0 &&
           errno == EAGAIN;
}

static bool receive_expires(const struct waiter *waiter, long timeout_us)
{
    struct timeval timeout = {.tv_usec = timeout_us};
    char byte;

    setsockopt(waiter->sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    return recv(waiter->sockets[0], &byte, 1, 0) < 0 && errno == EAGAIN;
}

static struct wait_kind kinds[] = {{.expires = poll_expires, .timeout_us = 1000},
                                   {.expires = signal_wait_expires, .timeout_us = 20},
                                   {.expires = receive_expires, .timeout_us = 1000}};

static int64_t now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

static void wait_once(const struct waiter *waiter, struct wait_kind *kind)
{
    int64_t start_us = now_us();

    *(kind->expires(waiter, kind->timeout_us) ? &expired_count : &failed_count) += 1;
    kind->lengths_us[kind->count++ % MAX_TIMED_WAITS] = (long)(now_us() - start_us);
}

/* A socket's timeout is rounded up to the kernel's timer tick, which would slow down the other
 * waits. So a thread either receives, or alternates between those. */
static void *wait_in_turns(void *receives)
{
    struct waiter waiter = {.poller = epoll_create1(0)};

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, waiter.sockets) != 0)
        abort();
    for (size_t turn = 0;; turn++) {
        SPIN(20000);
        wait_once(&waiter, &kinds[receives ? 2 : turn % 2]);
    }
    return NULL;
}

static void print_lengths(const struct wait_kind *kind)
{
    for (size_t i = 0; i < MAX_TIMED_WAITS && kind->lengths_us[i]; i++)
        printf("%ld ", (long)kind->lengths_us[i]);
    putchar('\n');
}

int main(int count, char **arguments)
{
    sigset_t all;
    sigset_t old;

    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        kinds[i].timeout_us = number_argument(count, arguments, 1, kinds[i].timeout_us);
    signal(SIGRTMIN, count_signal);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    for (int i = 0; i < 12; i++)
        start_thread_or_die(wait_in_turns, i < 4 ? NULL : kinds);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    say("ready");
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0)
        SPIN(100000);
    printf("%ld %ld %ld\n", (long)signal_count, (long)expired_count, (long)failed_count);
    for (size_t i = 0; count > 1 && i < sizeof kinds / sizeof *kinds; i++)
        print_lengths(&kinds[i]);
    return 0;
}
