/* touchy: notices if a profiler disturbs it. It alternates work with waits that fail with EINTR
 * after any stop, and counts real-time signals, until standard input has a line. Then it prints
 * the number of signals, of waits that expired, and of waits that failed. */
#include "workload.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>

static atomic_long signal_count;
static atomic_long expired_count;
static atomic_long failed_count;

static void count_signal(int number)
{
    (void)number;
    signal_count++;
}

static void *wait_in_turns(void *unused)
{
    int poller = epoll_create1(0);
    struct epoll_event event;
    sigset_t awaited;

    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR2);
    for (;;) {
        SPIN(20000);
        *(epoll_wait(poller, &event, 1, 1) == 0 ? &expired_count : &failed_count) += 1;
        SPIN(20000);
        sigtimedwait(&awaited, NULL, &(struct timespec){.tv_nsec = 20000});
        *(errno == EAGAIN ? &expired_count : &failed_count) += 1;
    }
    return unused;
}

int main(void)
{
    sigset_t all;
    sigset_t old;

    signal(SIGRTMIN, count_signal);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    for (int i = 0; i < 4; i++)
        start_thread_or_die(wait_in_turns, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    say("ready");
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0)
        SPIN(100000);
    printf("%ld %ld %ld\n", (long)signal_count, (long)expired_count, (long)failed_count);
    return 0;
}
