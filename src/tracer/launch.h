/* Starts a command in two steps, so that sampling can be set up before its first instruction. */
#ifndef DPROF_TRACER_LAUNCH_H
#define DPROF_TRACER_LAUNCH_H

#include <sys/types.h>

#include "base/error.h"
#include "tracer/tracer.h"

enum {
    LAUNCH_SIGNAL_BASE = 128, /* plus a signal, the status of a command that it ended */
};

struct launch_config {
    char *const *arguments;
    char *const *environment;
    int fds[3];           /* the command's standard input, output and error; -1 to inherit one */
    bool has_own_session; /* so that the terminal's signals don't reach it */
    /* Called in the child before exec, to undo what dprof has changed about itself. */
    void (*restore)(const void *context);
    const void *context;
    struct tracer *tracer; /* it is started as the command's parent, if Yama demands that */
};

struct launch {
    pid_t pid; /* 0 once it has been reaped, or was never started */
    struct tracer *tracer;
    char *const *environment;
    int socket_fd;
    int status; /* as a shell gives it: the exit code, 128 + a signal, or 126 or 127 */
};

/* Forks; dprof must have one thread. The child exits quietly unless it is released. */
bool launch_prepare(struct launch *launch, const struct launch_config *config, struct error *error);
/* Lets the child call exec, and reports the result. */
bool launch_release(struct launch *launch, const char *command, struct error *error);
/* Ends a child that hasn't been released. */
void launch_cancel(struct launch *launch);
/* Never blocks. Returns whether the command has ended; `status` is then set. */
bool launch_reap(struct launch *launch);

/* Becomes the command. If that fails, it returns the status to exit with. */
int launch_in_place(char *const *arguments, char *const *environment, struct error *error);

#endif
