/* bystander MODE [THREADS]: computes on its first thread until its input ends, while another is in
 * one long call. That must end as it would alone. It then prints 0, or for `deadline` the wait's
 * length in milliseconds. */
#include "sites.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>

enum {
    SIZE = 1 << 20,
    WAIT_MS = 4000,
};

static int ends[2];

SITE void compute(void)
{
    say("ready");
    while (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0)
        SPIN(1000000);
}

static int wait_for_pipe(int timeout_ms)
{
    struct epoll_event event = {.events = EPOLLIN};
    int fd = epoll_create1(0);

    CHECK(epoll_ctl(fd, EPOLL_CTL_ADD, ends[0], &event) == 0);
    return epoll_wait(fd, &event, 1, timeout_ms);
}

static void *wait_for_ever(void *unused)
{
    CHECK(wait_for_pipe(-1) == 1);
    return unused;
}

static void run_epoll(char **unused)
{
    pthread_t waiter = start_thread_or_die(wait_for_ever, unused);

    compute();
    CHECK(write(ends[1], "", 1) == 1);
    join(waiter);
    say("0");
}

static void *write_whole(void *unused)
{
    static char buffer[SIZE];

    CHECK(write(ends[1], buffer, SIZE) == SIZE && close(ends[1]) == 0);
    return unused;
}

static void run_write(char **unused)
{
    static char buffer[SIZE];
    pthread_t writer = start_thread_or_die(write_whole, unused);
    ssize_t rest = SIZE;

    compute();
    for (ssize_t count; (count = read(ends[0], buffer, SIZE)) > 0;)
        rest -= count;
    join(writer);
    printf("%zd\n", rest);
}

static void *wait_on_time(void *length_ns)
{
    int64_t start_ns = now_ns();

    CHECK(wait_for_pipe(WAIT_MS) == 0);
    *(int64_t *)length_ns = now_ns() - start_ns;
    return NULL;
}

static void *rest(void *unused)
{
    pause();
    return unused;
}

static void run_deadline(char **unused)
{
    int64_t length_ns = 0;
    pthread_t waiter = start_thread_or_die(wait_on_time, &length_ns);

    start_thread_or_die(rest, unused);
    compute();
    join(waiter);
    printf("%d\n", (int)(length_ns / 1000000));
}

static void run_crowd(char **count)
{
    for (long i = 0; i < number(count[0]); i++)
        start_thread_or_die(rest, NULL);
    run_epoll(NULL);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"epoll", run_epoll},
                                        {"write", run_write},
                                        {"deadline", run_deadline},
                                        {"crowd", run_crowd}};

    (void)count;
    signal(SIGHUP, SIG_IGN);
    CHECK(pipe(ends) == 0);
    return run_mode(arguments, modes, COUNT_OF(modes));
}
