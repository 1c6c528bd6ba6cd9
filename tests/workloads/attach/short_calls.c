/* short_calls MODE: repeats, until its input ends, calls that have a reason of their own to end
 * early, or that signals could cut short. Each has to end as it does alone. It then prints how many
 * rounds it has made. */
#include "../filter.h"
#include "../sites.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>

enum {
    SIZE = 1 << 20,
    PIPE_BYTES = 65536,
    FILE_LIMIT_BYTES = SIZE / 2,
};

static char buffer[SIZE];

static void repeat(void (*run)(void))
{
    long rounds = 0;

    say("ready");
    for (; poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0; rounds++)
        run();
    printf("%ld\n", rounds);
}

static void close_both(const int ends[2])
{
    CHECK(close(ends[0]) == 0);
    CHECK(close(ends[1]) == 0);
}

/* With one thread, waiting for more would be waiting for ever. */
static void take_what_there_is(void)
{
    int file = memfd_create("file", 0);
    int pipe_ends[2];
    int ends[2];

    CHECK(pipe(pipe_ends) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    CHECK(write(file, buffer, (size_t)2 * PIPE_BYTES) == (ssize_t)2 * PIPE_BYTES);
    CHECK(sendfile(pipe_ends[1], file, &(off_t){0}, SIZE) == PIPE_BYTES);
    CHECK(read(pipe_ends[0], buffer, SIZE) == PIPE_BYTES);
    CHECK(splice(file, &(off64_t){0}, pipe_ends[1], NULL, SIZE, 0) == PIPE_BYTES);
    CHECK(splice(pipe_ends[0], NULL, file, NULL, SIZE, 0) == PIPE_BYTES);
    CHECK(send(ends[0], buffer, 60000, 0) == 60000);
    CHECK(send(ends[0], buffer, 50000, 0) == 50000);
    CHECK(recv(ends[1], buffer, SIZE, MSG_WAITALL) == 60000);
    CHECK(recv(ends[1], buffer, SIZE, MSG_WAITALL) == 50000);
    close_both(ends);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

    ssize_t sent = send(ends[0], buffer, SIZE, MSG_DONTWAIT);

    CHECK(sent > 0);
    CHECK(sent < SIZE);
    CHECK(shutdown(ends[0], SHUT_WR) == 0);
    CHECK(recv(ends[1], buffer, SIZE, MSG_WAITALL) == sent);
    close_both(ends);
    close_both(pipe_ends);
    CHECK(close(file) == 0);
}

static void run_natural(char **unused)
{
    (void)unused;
    repeat(take_what_there_is);
}

static void *read_half(void *fd)
{
    static char half[SIZE / 2];

    CHECK(recv(*(int *)fd, half, sizeof half, MSG_WAITALL) == sizeof half);
    CHECK(close(*(int *)fd) == 0);
    return NULL;
}

/* Only a call that moves nothing raises SIGPIPE or SIGXFSZ, either of which would end it. */
static void meet_errors(void)
{
    static int files[2];
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

    pthread_t reader = start_thread_or_die(read_half, &ends[1]);
    ssize_t sent = write(ends[0], buffer, SIZE);

    CHECK(sent >= SIZE / 2);
    CHECK(sent < SIZE);
    CHECK(close(ends[0]) == 0);
    join(reader);
    if (!files[0]) {
        files[0] = memfd_create("from", 0);
        files[1] = memfd_create("to", 0);
        CHECK(write(files[0], buffer, SIZE) == SIZE);
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_LIMIT_BYTES, FILE_LIMIT_BYTES}) == 0);
    }
    CHECK(pwrite(files[1], buffer, SIZE, 0) == FILE_LIMIT_BYTES);
    CHECK(copy_file_range(files[0], &(off64_t){0}, files[1], &(off64_t){0}, SIZE, 0) ==
          FILE_LIMIT_BYTES);
}

static void run_errors(char **unused)
{
    (void)unused;
    repeat(meet_errors);
}

static void *send_descriptors_late(void *fd)
{
    static char half[SIZE / 2];
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(4 * sizeof(int))];
    } control = {.bytes = ""};
    struct msghdr message = {.msg_iov = &(struct iovec){half, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};

    control.header = (struct cmsghdr){sizeof control, SOL_SOCKET, SCM_RIGHTS};
    CHECK(write(*(int *)fd, half, sizeof half) == sizeof half);
    CHECK(sendmsg(*(int *)fd, &message, 0) == 1);
    return NULL;
}

/* Receiving ends where descriptors come, and none of them may be lost. */
static void receive_descriptors(void)
{
    int control[16];
    struct msghdr message = {
        .msg_iov = &(struct iovec){buffer, SIZE}, .msg_iovlen = 1, .msg_control = control};
    ssize_t size = 0;
    int ends[2];

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);

    pthread_t sender = start_thread_or_die(send_descriptors_late, &ends[1]);

    while (size <= SIZE / 2) {
        message.msg_controllen = sizeof control;
        size += recvmsg(ends[0], &message, MSG_WAITALL);
    }
    CHECK(size == SIZE / 2 + 1);
    CHECK(message.msg_controllen == CMSG_LEN(4 * sizeof(int)));
    for (size_t i = 0; i < 4; i++)
        CHECK(close(control[CMSG_LEN(0) / sizeof(int) + i]) == 0);
    join(sender);
    close_both(ends);
}

static void run_descriptors(char **unused)
{
    (void)unused;
    repeat(receive_descriptors);
}

static void nap(void)
{
    SPIN(20000);
    CHECK(poll(NULL, 0, 1) == 0);
    CHECK(usleep(1) == 0);
}

/* Like sshd's, its filter forbids the call by which the kernel resumes a sleep. */
static void run_filtered(char **unused)
{
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

    (void)unused;
    install_filter((struct sock_fprog){COUNT_OF(steps), steps});
    repeat(nap);
}

static void do_nothing(int number)
{
    (void)number;
}

static void be_interrupted(void)
{
    int ends[2];

    CHECK(pipe(ends) == 0);
    CHECK(fcntl(ends[1], F_SETPIPE_SZ, SIZE / 2) == SIZE / 2);

    ssize_t written = write(ends[1], buffer, SIZE);

    CHECK(written == SIZE / 2);
    CHECK(read(ends[0], buffer, SIZE) == written);
    close_both(ends);
}

/* A handler ends a write that has begun, also with SA_RESTART. Nothing else would. */
static void run_handler(char **unused)
{
    (void)unused;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
    repeat(be_interrupted);
}

static void write_whole(void)
{
    CHECK(write(STDERR_FILENO + 1, buffer, SIZE) == SIZE);
}

/* The reader sends signals that the writer ignores. */
static void run_ignored(char **unused)
{
    static const int signals[] = {SIGCHLD, SIGWINCH, SIGURG, SIGHUP};
    int ends[2];

    (void)unused;
    signal(SIGHUP, SIG_IGN);
    CHECK(pipe(ends) == 0);

    pid_t reader = fork();

    if (!reader) {
        close(ends[1]);
        for (size_t i = 0; read(ends[0], buffer, PIPE_BYTES) > 0; i++)
            kill(getppid(), signals[i % COUNT_OF(signals)]);
        _exit(0);
    }
    CHECK(dup2(ends[1], STDERR_FILENO + 1) >= 0);
    CHECK(close(ends[1]) == 0);
    repeat(write_whole);
    CHECK(close(STDERR_FILENO + 1) == 0);
    expect_success(reader);
}

static void *wait_for_nothing(void *unused)
{
    struct epoll_event event;

    CHECK(epoll_wait(epoll_create1(0), &event, 1, -1) == 1);
    return unused;
}

/* The child needs none of libc's state, and fork would block signals for a moment. */
static void compute_beside_child(void)
{
    pid_t child = _Fork();

    if (!child)
        _exit(0);
    while (waitpid(child, NULL, WNOHANG) == 0)
        SPIN(1000);
}

/* No SIGCHLD may reach the thread that waits. */
static void run_children(char **unused)
{
    (void)unused;
    start_thread_or_die(wait_for_nothing, NULL);
    repeat(compute_beside_child);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"natural", run_natural},  {"errors", run_errors},     {"handler", run_handler},
        {"ignored", run_ignored},  {"children", run_children}, {"descriptors", run_descriptors},
        {"filtered", run_filtered}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}
