/* descriptors MODE: opens and closes descriptors in every way, in the current folder. It states
 * those that stay open, and checks their number against the kernel's. */
#include "../sites.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/un.h>

/* What _FORTIFY_SOURCE calls when the flags are not constant. */
int fortified_open(const char *path, int flags) __asm__("__open_2");
int fortified_openat64(int folder, const char *path, int flags) __asm__("__openat64_2");

static const char null[] = "/dev/null";
static int stated_count;

#define STATE_OPEN(count) (stated_count += (count), STATE(count, 0))

static int valid(int descriptor)
{
    CHECK(descriptor >= 0);
    return descriptor;
}

static int open_count(void)
{
    int count = 0;

    for (int i = 0; i < 1000; i++)
        count += fcntl(i, F_GETFD) >= 0;
    return count;
}

static int unused_number(void)
{
    static int next = 500;

    return next++;
}

static int second_of_pair(int (*make)(int *))
{
    int ends[2];

    CHECK(make(ends) == 0);
    CHECK(close(ends[0]) == 0);
    return ends[1];
}

static int make_pipe2(int *ends)
{
    return pipe2(ends, O_CLOEXEC);
}

static int make_socketpair(int *ends)
{
    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
}

static int accept_own_call(int flags)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), caller = socket(AF_UNIX, SOCK_STREAM, 0);

    CHECK(bind(listener, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(listen(listener, 1) == 0);
    CHECK(connect(caller, (struct sockaddr *)&address, sizeof address) == 0);
    int accepted = flags ? accept4(listener, NULL, NULL, flags) : accept(listener, NULL, NULL);

    CHECK(close(listener) == 0);
    CHECK(close(caller) == 0);
    CHECK(unlink("socket") == 0);
    return accepted;
}

static int receive_own_input(void)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    char byte = 0;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    int ends[2], received;

    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    CHECK(make_socketpair(ends) == 0);
    CHECK(sendmsg(ends[0], &message, 0) == 1);
    CHECK(recvmsg(ends[1], &message, 0) == 1);
    CHECK(close(ends[0]) == 0);
    CHECK(close(ends[1]) == 0);
    memcpy(&received, CMSG_DATA(header), sizeof received);
    return received;
}

#define OPENERS(X)                                                                                 \
    X(open, open(null, O_RDONLY))                                                                  \
    X(open64, open64(null, O_RDONLY))                                                              \
    X(openat, openat(AT_FDCWD, null, O_RDONLY))                                                    \
    X(openat64, openat64(AT_FDCWD, null, O_RDONLY))                                                \
    X(fortified_open, fortified_open(null, O_RDONLY))                                              \
    X(fortified_openat64, fortified_openat64(AT_FDCWD, null, O_RDONLY))                            \
    X(creat, creat("created", 0600))                                                               \
    X(creat64, creat64("created", 0600))                                                           \
    X(mkstemp, mkstemp((char[]){"XXXXXX"}))                                                        \
    X(mkostemp, mkostemp((char[]){"XXXXXX"}, O_CLOEXEC))                                           \
    X(mkstemps, mkstemps((char[]){"XXXXXX.c"}, 2))                                                 \
    X(dup, dup(0))                                                                                 \
    X(dup2, dup2(0, unused_number()))                                                              \
    X(dup3, dup3(0, unused_number(), O_CLOEXEC))                                                   \
    X(fcntl, fcntl(0, F_DUPFD, 300))                                                               \
    X(fcntl64, fcntl64(0, F_DUPFD_CLOEXEC, 300))                                                   \
    X(pipe, second_of_pair(pipe))                                                                  \
    X(pipe2, second_of_pair(make_pipe2))                                                           \
    X(socket, socket(AF_UNIX, SOCK_DGRAM, 0))                                                      \
    X(socketpair, second_of_pair(make_socketpair))                                                 \
    X(accept, accept_own_call(0))                                                                  \
    X(accept4, accept_own_call(SOCK_CLOEXEC))                                                      \
    X(recvmsg, receive_own_input())                                                                \
    X(eventfd, eventfd(0, 0))                                                                      \
    X(epoll_create, epoll_create(1))                                                               \
    X(epoll_create1, epoll_create1(0))                                                             \
    X(timerfd_create, timerfd_create(CLOCK_MONOTONIC, 0))                                          \
    X(signalfd, signalfd(-1, &(sigset_t){0}, 0))                                                   \
    X(inotify_init, inotify_init())                                                                \
    X(inotify_init1, inotify_init1(0))                                                             \
    X(memfd_create, memfd_create("memory", 0))                                                     \
    X(posix_openpt, posix_openpt(O_RDWR | O_NOCTTY))

#define STREAM_OPENERS(X)                                                                          \
    X(fopen, fopen(null, "r"), fclose)                                                             \
    X(fopen64, fopen64(null, "r"), fclose)                                                         \
    X(fdopen, fdopen(dup(0), "r"), fclose)                                                         \
    X(freopen, freopen(null, "w", used(fopen(null, "r"))), fclose)                                 \
    X(tmpfile, tmpfile(), fclose)                                                                  \
    X(popen, popen("true", "r"), pclose) /* NOLINT(cert-env33-c) */                                \
    X(opendir, opendir("."), closedir)                                                             \
    X(fdopendir, fdopendir(open(".", O_RDONLY)), closedir)

/* Each opens two, and closes the second. Nothing takes its number before the end, in case that
 * would hide a close that was missed. */
static int to_close[64], to_close_count;

#define DEFINE_OPENER(name, call)                                                                  \
    SITE void site_##name(void)                                                                    \
    {                                                                                              \
        valid(call);                                                                               \
        to_close[to_close_count++] = valid(call);                                                  \
        STATE_OPEN(1);                                                                             \
    }
#define DEFINE_STREAM_OPENER(name, call, closer)                                                   \
    static void *name##_stream;                                                                    \
    SITE void site_##name(void)                                                                    \
    {                                                                                              \
        used(call);                                                                                \
        name##_stream = used(call);                                                                \
        STATE_OPEN(1);                                                                             \
    }
#define CALL(name, ...) site_##name();
#define CLOSE_STREAM(name, call, closer) CHECK(closer(name##_stream) == 0);

OPENERS(DEFINE_OPENER)
STREAM_OPENERS(DEFINE_STREAM_OPENER)

static void run_opening(char **unused)
{
    (void)unused;
    OPENERS(CALL)
    STREAM_OPENERS(CALL)
    STREAM_OPENERS(CLOSE_STREAM)
    for (int i = 0; i < to_close_count; i++)
        CHECK(close(to_close[i]) == 0);
}

/* Of 100 to 119, six are closed or replaced one by one or as a range, and five from the top. */
SITE void site_row(void)
{
    for (int i = 100; i < 120; i++)
        valid(dup2(0, i));
    STATE_OPEN(9);
}

SITE void site_replacing(void)
{
    valid(dup2(0, 100));
    valid(dup3(0, 101, 0));
    STATE_OPEN(2);
}

SITE void site_changing_nothing(void)
{
    CHECK(dup2(102, 102) == 102);
    CHECK(dup2(999, 103) < 0);
    CHECK(fcntl(104, F_SETFD, FD_CLOEXEC) == 0);
    CHECK(fcntl(104, F_GETFD) == FD_CLOEXEC);
    CHECK(close_range(105, 106, CLOSE_RANGE_CLOEXEC) == 0);
    CHECK(close_range(107, 108, 1 << 20) < 0);
}

static void run_closing(char **unused)
{
    (void)unused;
    site_row();
    site_replacing();
    site_changing_nothing();
    CHECK(close_range(110, 113, 0) == 0);
    closefrom(115);
}

static void check_contents(int descriptor)
{
    struct stat status;
    int contents = 0;

    CHECK(fstat(descriptor, &status) == 0);
    CHECK(status.st_size == sizeof contents);
    CHECK(pread(descriptor, &contents, sizeof contents, 0) > 0);
    CHECK(contents == descriptor);
}

SITE void site_reopened(void)
{
    for (int i = 3; i < 40; i++) {
        CHECK(mkstemp((char[]){"XXXXXX"}) == i);
        CHECK(write(i, &i, sizeof i) == sizeof i);
    }
    STATE_OPEN(37);
}

static void *allocate(void *unused)
{
    churn(20000);
    return unused;
}

/* As a daemon starts. Its new files have the numbers that a profiler's might have had. */
static void run_daemon(char **unused)
{
    (void)unused;
    CHECK(open(null, O_RDONLY) == 3);
    closefrom(3);
    site_reopened();
    allocate(NULL);
    run_threads(1, allocate);
    pid_t child = fork();

    if (child == 0) {
        allocate(NULL);
        _exit(0);
    }
    expect_success(child);
    for (int i = 3; i < 40; i++)
        check_contents(i);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"opening", run_opening}, {"closing", run_closing}, {"daemon", run_daemon}};
    int status = run_mode(arguments, modes, COUNT_OF(modes));

    (void)count;
    CHECK(open_count() == 3 + stated_count);
    return status;
}
