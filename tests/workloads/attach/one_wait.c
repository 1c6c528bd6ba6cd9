/* one_wait KIND MILLISECONDS: makes one call that blocks for that long, and prints how many
 * milliseconds it took. It fails unless the call ends with its timeout, or with all of its data. */
#include "../sites.h"

#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

enum {
    SIZE = 1 << 20,
    EPOLL_PWAIT2 = 441,
};

static char buffer[SIZE];
static struct epoll_event event;
static struct timespec length;
static struct timeval coarse_length;
static int length_ms;
static int64_t start_ns;

static void begin(void)
{
    say("ready");
    start_ns = now_ns();
}

static void run_epoll(char **unused)
{
    int fd = epoll_create1(0);

    (void)unused;
    begin();
    CHECK(epoll_wait(fd, &event, 1, length_ms) == 0);
}

/* A caller other than libc may rely on the kernel leaving its arguments alone. */
static void run_own_epoll(char **unused)
{
    long fd = epoll_create1(0);
    long result = SYS_epoll_wait;

    (void)unused;
    begin();
#ifdef __x86_64__
    register long timeout __asm__("r10") = length_ms;

    __asm__ volatile("syscall"
                     : "+a"(result), "+r"(timeout)
                     : "D"(fd), "S"(&event), "d"(1L)
                     : "rcx", "r11", "memory");
#else
    long timeout = length_ms;

    __asm__ volatile("int $0x80"
                     : "+a"(result), "+S"(timeout)
                     : "b"(fd), "c"(&event), "d"(1L)
                     : "memory");
#endif
    CHECK(timeout == length_ms);
    CHECK(result == 0);
}

static void run_fine_epoll(char **unused)
{
    int fd = epoll_create1(0);
    int64_t words[] = {length.tv_sec, length.tv_nsec};

    (void)unused;
    begin();
    CHECK(syscall(EPOLL_PWAIT2, fd, &event, 1, words, NULL, 0) == 0);
}

static void run_signal(char **unused)
{
    sigset_t awaited;

    (void)unused;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR2);
    begin();
    CHECK(sigtimedwait(&awaited, NULL, &length) == -1);
    CHECK(errno == EAGAIN);
}

static void limit_receiving(int fd)
{
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &coarse_length, sizeof coarse_length) == 0);
    begin();
}

static void run_receive(char **unused)
{
    int ends[2];

    (void)unused;
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    limit_receiving(ends[0]);
    CHECK(read(ends[0], buffer, 1) == -1);
    CHECK(errno == EAGAIN);
}

static void run_accept(char **unused)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    (void)unused;
    CHECK(bind(fd, &(struct sockaddr){AF_UNIX, ""}, sizeof(sa_family_t)) == 0);
    CHECK(!listen(fd, 1));
    limit_receiving(fd);
    CHECK(accept(fd, NULL, NULL) == -1);
    CHECK(errno == EAGAIN);
}

static void run_terminal(char **unused)
{
    struct termios modes = {.c_cc[VTIME] = (cc_t)(length_ms / 100)};
    int ends[2];

    (void)unused;
    CHECK(openpty(&ends[0], &ends[1], NULL, &modes, NULL) == 0);
    begin();
    CHECK(read(ends[1], buffer, 1) == 0);
}

static void run_poll(char **unused)
{
    (void)unused;
    begin();
    CHECK(poll(NULL, 0, length_ms) == 0);
}

static void run_select(char **unused)
{
    (void)unused;
    begin();
    CHECK(select(0, NULL, NULL, NULL, &coarse_length) == 0);
}

static void run_sleep(char **unused)
{
    (void)unused;
    begin();
    CHECK(nanosleep(&length, NULL) == 0);
}

/* The other end moves a little at once, and the rest after the time. */
static void run_transfer(int is_writer)
{
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    begin();

    pid_t child = fork();

    if (!child) {
        CHECK(is_writer || write(ends[1], buffer, 100) == 100);
        CHECK(nanosleep(&length, NULL) == 0);
        _exit(is_writer ? recv(ends[1], buffer, SIZE, MSG_WAITALL) != SIZE
                        : write(ends[1], buffer, SIZE - 100) != SIZE - 100);
    }
    CHECK((is_writer ? write(ends[0], buffer, SIZE) : recv(ends[0], buffer, SIZE, MSG_WAITALL)) ==
          SIZE);
    expect_success(child);
}

static void run_write(char **unused)
{
    (void)unused;
    run_transfer(1);
}

static void run_wait_all(char **unused)
{
    (void)unused;
    run_transfer(0);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"epoll", run_epoll},       {"own-epoll", run_own_epoll}, {"fine-epoll", run_fine_epoll},
        {"signal", run_signal},     {"receive", run_receive},     {"accept", run_accept},
        {"terminal", run_terminal}, {"poll", run_poll},           {"select", run_select},
        {"sleep", run_sleep},       {"write", run_write},         {"wait-all", run_wait_all}};

    length_ms = (int)number_argument(count, arguments, 2, 1000);
    length = (struct timespec){length_ms / 1000, length_ms % 1000 * 1000000L};
    coarse_length = (struct timeval){length_ms / 1000, length_ms % 1000 * 1000L};

    int status = run_mode(arguments, modes, COUNT_OF(modes));

    printf("%lld\n", (long long)(now_ns() - start_ns) / 1000000);
    return status;
}
