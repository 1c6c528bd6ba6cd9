#include "tracer/tracer.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/system.h"
#include "tracer/server/server.h"

enum {
    READ_BYTES = 64 * 1024,
};

#define EXIT_TIMEOUT_NS (20 * NS_PER_MS)
#define WAIT_TIMEOUT_NS (5 * NS_PER_S)

/* Returns the tracer's end of the socket in the tracer, and -1 in dprof. */
static int fork_tracer(struct tracer *tracer)
{
    int ends[2];

    *tracer = (struct tracer){.fd = -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;

    pid_t pid = fork();
    int cause = errno;

    close(ends[pid != 0]);
    if (pid == 0)
        return ends[1];
    *tracer = (struct tracer){.pid = MAX(pid, 0), .fd = ends[0]};
    if (pid < 0)
        io_close(&tracer->fd);
    errno = cause;
    return -1;
}

bool tracer_start(struct tracer *tracer)
{
    int fd = fork_tracer(tracer);

    if (fd >= 0)
        server_run(fd, 0);
    return tracer->pid != 0;
}

pid_t tracer_start_with_child(struct tracer *tracer)
{
    int fd = fork_tracer(tracer);
    pid_t child = -EAGAIN;

    if (fd >= 0) {
        child = fork();
        if (child == 0) {
            close(fd);
            return 0;
        }
        server_run(fd, child < 0 ? -errno : child);
    }
    if (!tracer->pid)
        return -1;
    if (TEMP_FAILURE_RETRY(read(tracer->fd, &child, sizeof child)) == sizeof child && child > 0)
        return tracer->child = child;
    errno = -child;
    return -1;
}

bool tracer_must_be_ancestor(void)
{
    long scope = 0;

    return geteuid() != 0 && procfs_read_setting("kernel/yama/ptrace_scope", &scope) && scope == 1;
}

/* A tracer that has nothing to finish ends at once, and is reaped, so that its CPU time and its
 * child's count as dprof's children's. */
void tracer_free(struct tracer *tracer)
{
    uint64_t deadline_ns = clock_now_ns() + EXIT_TIMEOUT_NS;

    if (!tracer->pid)
        return;
    tracer->on_sample = NULL;
    shutdown(tracer->fd, SHUT_WR);
    while (tracer_take_samples(tracer, deadline_ns))
        continue;
    waitpid(tracer->pid, NULL, tracer->fd < 0 ? 0 : WNOHANG);
    io_close(&tracer->fd);
    vec_free(&tracer->input);
    vec_free(&tracer->payload);
    tracer->pid = 0;
}

/* A message as small as this is sent whole or not at all. */
bool tracer_send(struct tracer *tracer, struct tracer_request *request)
{
    request->serial = ++tracer->serial;
    return send(tracer->fd, request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL) ==
           sizeof *request;
}

static bool receive(struct tracer *tracer, uint64_t deadline_ns)
{
    byte_vec *input = &tracer->input;

    if (tracer->fd < 0 ||
        (deadline_ns && !clock_poll_until(&(struct pollfd){tracer->fd, POLLIN, 0}, 1, deadline_ns)))
        return false;
    vec_reserve(input, input->count + READ_BYTES);

    ssize_t got = recv(tracer->fd, input->items + input->count, READ_BYTES, MSG_DONTWAIT);

    if (got > 0)
        input->count += (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        io_close(&tracer->fd);
    return got > 0;
}

/* Returns whether the latest request's reply was among them. Other late ones are dropped. */
static bool dispatch(struct tracer *tracer, struct tracer_reply *awaited)
{
    byte_vec *input = &tracer->input;
    struct tracer_reply reply;
    bool has_come = false;
    size_t at = 0;

    for (; input->count - at >= sizeof reply; at += sizeof reply + reply.stack_bytes) {
        memcpy(&reply, input->items + at, sizeof reply);
        if (input->count - at - sizeof reply < reply.stack_bytes)
            break;
        if (reply.type == TRACER_SAMPLE && tracer->on_sample) {
            tracer->on_sample(tracer->context, &reply, input->items + at + sizeof reply);
        } else if (awaited && reply.serial == tracer->serial) {
            *awaited = reply;
            tracer->payload.count = 0;
            vec_append(&tracer->payload, input->items + at + sizeof reply, reply.stack_bytes);
            has_come = true;
        }
    }
    input->count -= at;
    memmove(input->items, input->items + at, input->count);
    return has_come;
}

bool tracer_take_samples(struct tracer *tracer, uint64_t deadline_ns)
{
    if (!receive(tracer, deadline_ns))
        return false;
    dispatch(tracer, NULL);
    return true;
}

bool tracer_ask(struct tracer *tracer, struct tracer_request *request, uint64_t timeout_ns,
                struct tracer_reply *reply)
{
    uint64_t deadline_ns = clock_now_ns() + timeout_ns;

    if (!tracer_send(tracer, request))
        return false;
    while (receive(tracer, deadline_ns))
        if (dispatch(tracer, reply))
            return true;
    return false;
}

bool tracer_wait_for_child(struct tracer *tracer, pid_t pid, int options, struct child_end *end)
{
    struct tracer_request request = {.type = TRACER_WAIT, .wait_options = WEXITED | options};
    struct tracer_reply reply;

    *end = (struct child_end){0};
    if (pid != tracer->child)
        return child_end_wait(pid, request.wait_options, end);
    if (!tracer_ask(tracer, &request, WAIT_TIMEOUT_NS, &reply))
        return tracer->fd >= 0;
    *end = reply.end;
    return reply.outcome == OUTCOME_DONE;
}
