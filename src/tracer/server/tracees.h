/* The threads that the tracer has: which to seize, and their stops and exits. */
#ifndef DPROF_TRACER_SERVER_TRACEES_H
#define DPROF_TRACER_SERVER_TRACEES_H

#include "tracer/server/stray_signals.h"
#include "tracer/server/tracee.h"

struct tracees {
    pid_t child; /* the tracer's own, which is reaped only when dprof says so; or 0 */
    VEC(struct tracee *) list;
    struct tracee_tools tools;
    struct parents parents;
};

/* There is one in a process, and it stays at its address. SIGCHLD must be blocked. */
void tracees_init(struct tracees *tracees, pid_t child);
/* For every request about one thread. */
void tracees_handle_request(struct tracees *tracees, const struct tracer_request *request);
/* NULL unless the thread is traced. */
struct tracee *tracees_find(const struct tracees *tracees, pid_t tid);
/* Starts to trace a thread, without stopping it. On failure it sets `cause` to an errno. */
struct tracee *tracees_seize(struct tracees *tracees, pid_t pid, pid_t tid, int *cause);
/* Whether a blocked thread's call could go on after a stop until the time that it would have. If
 * that takes knowing when it began, it sets `began_ns`. */
bool tracees_know_wait(struct tracees *tracees, pid_t pid, pid_t tid,
                       const struct blocked_call *call, bool is_compat, uint64_t *began_ns);
/* For when dprof has ended. */
void tracees_forget_requests(struct tracees *tracees);

/* To be called after each SIGCHLD and request, and at the time that tracees_due_ns gives. */
void tracees_poll(struct tracees *tracees);
uint64_t tracees_due_ns(const struct tracees *tracees);
/* Whether the tracer's end could disturb any. */
bool tracees_are_pending(const struct tracees *tracees);

#endif
