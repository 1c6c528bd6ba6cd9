/* One thread, from its interruption to its release. It is traced no longer than that, so signals,
 * job control and debuggers work as usual the rest of the time. */
#ifndef DPROF_TRACER_SERVER_TRACEE_H
#define DPROF_TRACER_SERVER_TRACEE_H

#include "tracer/restart/restart.h"
#include "tracer/restart/wait_start.h"
#include "tracer/server/execute_only.h"
#include "tracer/server/privileges.h"
#include "tracer/server/stub_steps.h"

enum tracee_state {
    TRACEE_STOPPING, /* for the first time */
    TRACEE_FOLLOWED, /* through the rest of its system call */
    TRACEE_HELD,     /* for dprof to look at */
    TRACEE_PAUSED,   /* with all the other threads of its process */
    TRACEE_IN_STUB,
    TRACEE_EXECUTE_ONLY,
    TRACEE_RELEASED,
};

/* What all tracees use. */
struct tracee_tools {
    byte_vec replies; /* they wait here while dprof doesn't read, so that the tracer never blocks */
    byte_vec stack;
    struct stub_steps stub;
    struct reexecs reexecs;
    struct wait_starts wait_starts;
};

struct tracee {
    struct tracee_tools *tools;
    pid_t pid;
    pid_t tid;
    enum tracee_state state;
    bool is_interrupted; /* and it hasn't stopped since */
    bool is_in_call;     /* a followed one */
    bool has_called_exec;
    bool wants_pause;
    int paused_status; /* of the stop in which it is paused */
    uint64_t began_ns; /* of the wait that it was in; 0 if it was running */
    uint64_t since_ns; /* when it was last interrupted for a request */
    struct restart restart;
    struct execute_only execute_only;

    bool has_request; /* that is still to be answered, or that keeps it held */
    struct tracer_request request;
    uint64_t expiry_ns; /* of that */
};

/* Queues the reply to a request, followed by its `stack_bytes` of the tools' stack. */
void tracee_tools_reply(struct tracee_tools *tools, const struct tracer_request *request,
                        struct tracer_reply reply);

/* Takes on a request to sample or hold it. It must have no other. */
void tracee_request(struct tracee *tracee, const struct tracer_request *request);
/* Takes TRACER_RELEASE or TRACER_ENTER for one that is held. */
void tracee_end_hold(struct tracee *tracee, const struct tracer_request *request);
/* Answers that it was missed, and lets go of it as soon as that is harmless. */
void tracee_drop_request(struct tracee *tracee);

/* It stops at the next point from which it could also go on, and stays there until the second. */
bool tracee_can_pause(const struct tracee *tracee);
void tracee_pause(struct tracee *tracee);
void tracee_unpause(struct tracee *tracee);

/* `status` is as from waitid. */
void tracee_take_stop(struct tracee *tracee, int status);
/* When it needs tracee_poll, if it doesn't stop before that. */
uint64_t tracee_due_ns(const struct tracee *tracee);
void tracee_poll(struct tracee *tracee);

#endif
