#include "tracer/launch.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/os/thread.h"

enum {
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

/* execvp also gives EACCES when a mere folder on the path is closed to the user. */
static bool is_on_path(const char *command)
{
    char path[PATH_MAX];

    for (const char *next = getenv("PATH"); next; next = strchr(next, ':')) {
        next += *next == ':';
        snprintf(path, sizeof path, "%.*s/%s", (int)strcspn(next, ":"), next, command);
        if (access(path, F_OK) == 0)
            return true;
    }
    return false;
}

/* Returns why it failed. */
static int execute(char *const *arguments, char *const *environment)
{
    execvpe(arguments[0], arguments, environment);

    int cause = errno;

    return cause == EACCES && !strchr(arguments[0], '/') && !is_on_path(arguments[0]) ? ENOENT
                                                                                      : cause;
}

static int status_of(int cause)
{
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

static bool explain(int cause, const char *command, struct error *error)
{
    if (cause == ENOENT && !strchr(command, '/'))
        return error_set(error, "%s: command not found; check its name, or give its path", command);
    if (cause == ENOENT && access(command, F_OK) == 0)
        return error_set(error, "can't run %s: its interpreter or loader is missing", command);
    return error_set(error, "can't run %s: %s; %s", command, strerror(cause),
                     cause == EACCES ? "check that it is an executable file" : "check its path");
}

int launch_in_place(char *const *arguments, char *const *environment, struct error *error)
{
    int cause = execute(arguments, environment);

    explain(cause, arguments[0], error);
    return status_of(cause);
}

static _Noreturn void run_child(const struct launch_config *config, int socket_fd)
{
    char go;

    if (config->has_own_session)
        setsid();
    for (int fd = 0; fd < 3; fd++)
        if (config->fds[fd] >= 0)
            dup2(config->fds[fd], fd);
    if (TEMP_FAILURE_RETRY(read(socket_fd, &go, 1)) != 1)
        _exit(STATUS_CANNOT_RUN);
    config->restore(config->context);

    int cause = execute(config->arguments, config->environment);

    io_write_all(socket_fd, &cause, sizeof cause);
    _exit(status_of(cause));
}

bool launch_prepare(struct launch *launch, const struct launch_config *config, struct error *error)
{
    int ends[2];

    *launch = (struct launch){.tracer = config->tracer,
                              .environment = config->environment,
                              .socket_fd = -1,
                              .status = STATUS_CANNOT_RUN};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set(error, "can't start %s: %s", config->arguments[0], strerror(errno));

    pid_t pid = tracer_must_be_ancestor() ? tracer_start_with_child(config->tracer) : fork();

    if (pid == 0) {
        close(ends[0]);
        run_child(config, ends[1]);
    }
    io_close(&ends[1]);
    if (pid < 0) {
        io_close(&ends[0]);
        return thread_explain_failure(config->arguments[0], errno, error);
    }
    launch->pid = pid;
    launch->socket_fd = ends[0];
    return true;
}

static bool reap(struct launch *launch, int options)
{
    struct child_end end;

    if (!launch->pid)
        return true;
    if (tracer_wait_for_child(launch->tracer, launch->pid, options, &end)) {
        if (!end.info.si_pid || end.info.si_code == CLD_TRAPPED)
            return false;
        launch->status =
            end.info.si_status + (end.info.si_code == CLD_EXITED ? 0 : LAUNCH_SIGNAL_BASE);
    }
    launch->pid = 0;
    return true;
}

bool launch_release(struct launch *launch, const char *command, struct error *error)
{
    int cause = 0;

    /* A successful exec closes the child's end. */
    if (send(launch->socket_fd, "", 1, MSG_NOSIGNAL) == 1 &&
        TEMP_FAILURE_RETRY(read(launch->socket_fd, &cause, sizeof cause)) <= 0)
        cause = 0;
    io_close(&launch->socket_fd);
    if (!cause)
        return true;
    reap(launch, 0);
    return explain(cause, command, error);
}

void launch_cancel(struct launch *launch)
{
    if (launch->pid && launch->socket_fd >= 0) {
        io_close(&launch->socket_fd);
        reap(launch, 0);
    }
}

bool launch_reap(struct launch *launch)
{
    return reap(launch, WNOHANG);
}
