#include "tracer/server/server.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "tracer/server/pause.h"

struct server {
    int socket_fd; /* -1 once dprof has ended */
    int signal_fd;
    pid_t dprof;
    bool has_reported_end; /* of the child */
    struct tracees tracees;
    struct pause pause;
};

/* What is aimed at dprof by its name or its command line is not to hit the tracer. */
static void take_own_name(void)
{
    char command[4096];
    ssize_t length = io_read_text("/proc/self/cmdline", command, sizeof command);

    prctl(PR_SET_NAME, TRACER_NAME);
    if (length > 0 && !memcmp(command, program_invocation_name, (size_t)length))
        strncpy(program_invocation_name, TRACER_NAME, (size_t)length - 1);
}

/* It may outlast dprof, so it keeps no pipe open and no folder busy. */
static void part_from_dprof(struct server *server, int socket_fd)
{
    sigset_t signals;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    setsid();
    take_own_name();
    if (chdir("/") != 0 || dup2(socket_fd, STDIN_FILENO) < 0)
        _exit(EXIT_FAILURE);
    closefrom(STDIN_FILENO + 1);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    server->socket_fd = STDIN_FILENO;
    server->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK);
    if (server->signal_fd < 0)
        _exit(EXIT_FAILURE);
}

static void wait_for_child(struct server *server, const struct tracer_request *request)
{
    struct tracer_reply reply = {0};

    if (!child_end_wait(server->tracees.child, request->wait_options, &reply.end))
        reply.outcome = OUTCOME_MISSED;
    tracee_tools_reply(&server->tracees.tools, request, reply);
}

/* dprof gets the signal that it would have got as the command's parent. */
static void report_end(struct server *server)
{
    pid_t child = server->tracees.child;
    siginfo_t end = {0};

    if (!child || server->has_reported_end ||
        waitid(P_PID, (id_t)child, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || !end.si_pid ||
        end.si_code == CLD_TRAPPED)
        return;
    server->has_reported_end = true;
    if (getppid() == server->dprof)
        kill(server->dprof, SIGCHLD);
}

/* Sends what the socket takes. */
static void send_replies(byte_vec *replies, int fd)
{
    if (!replies->count)
        return;

    ssize_t sent = send(fd, replies->items, replies->count, MSG_DONTWAIT | MSG_NOSIGNAL);

    if (sent < 0 && errno != EAGAIN) {
        replies->count = 0;
    } else if (sent > 0) {
        replies->count -= (size_t)sent;
        memmove(replies->items, replies->items + sent, replies->count);
    }
}

static void take_request(struct server *server)
{
    struct tracer_request request;

    if (recv(server->socket_fd, &request, sizeof request, MSG_WAITALL) != sizeof request) {
        server->socket_fd = -1;
        tracees_forget_requests(&server->tracees);
        pause_end(&server->pause, &server->tracees);
    } else if (request.type == TRACER_PAUSE || request.type == TRACER_RESUME) {
        pause_handle_request(&server->pause, &server->tracees, &request);
    } else if (request.type == TRACER_WAIT) {
        wait_for_child(server, &request);
    } else {
        tracees_handle_request(&server->tracees, &request);
    }
}

_Noreturn void server_run(int socket_fd, pid_t child)
{
    struct server server = {.dprof = getppid()};
    struct tracees *tracees = &server.tracees;
    byte_vec *replies = &tracees->tools.replies;
    struct signalfd_siginfo ignored;

    part_from_dprof(&server, socket_fd);
    /* dprof lets the child run on hearing of it, so by then its parent has its own name. */
    if (child)
        io_write_all(server.socket_fd, &child, sizeof child);
    tracees_init(tracees, MAX(child, 0));
    /* A stopped thread waits for the tracer. */
    clock_wake_promptly();
    while (server.socket_fd >= 0 || tracees_are_pending(tracees)) {
        struct pollfd fds[] = {
            {.fd = server.signal_fd, .events = POLLIN},
            {.fd = server.socket_fd, .events = replies->count ? POLLIN | POLLOUT : POLLIN}};

        clock_poll_until(fds, ARRAY_COUNT(fds),
                         MIN(tracees_due_ns(tracees), pause_due_ns(&server.pause)));
        if (fds[0].revents && read(server.signal_fd, &ignored, sizeof ignored) < 0)
            continue;
        if (fds[1].revents & ~POLLOUT)
            take_request(&server);
        tracees_poll(tracees);
        pause_poll(&server.pause, tracees);
        send_replies(replies, server.socket_fd);
        report_end(&server);
    }
    _exit(EXIT_SUCCESS);
}
