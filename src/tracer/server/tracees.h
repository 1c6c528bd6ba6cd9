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
/* For every request but TRACER_WAIT. */
void tracees_handle_request(struct tracees *tracees, const struct tracer_request *request);
/* For when dprof has ended. */
void tracees_forget_requests(struct tracees *tracees);

/* To be called after each SIGCHLD and request, and at the time that tracees_due_ns gives. */
void tracees_poll(struct tracees *tracees);
uint64_t tracees_due_ns(const struct tracees *tracees);
/* Whether the tracer's end could disturb any. */
bool tracees_are_pending(const struct tracees *tracees);

#endif
