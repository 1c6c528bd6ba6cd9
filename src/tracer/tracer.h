/* The tracer: a process that makes all of dprof's ptrace stops, as dprof sees it.
 *
 * A stop can cut a system call short, and the tracer then sees the call to its end. It has a
 * session and a name of its own, and never waits for dprof. So a thread is not harmed when dprof is
 * stopped or killed. The tracer ends when dprof has, and no call is left to finish.
 *
 * One thread at a time uses this end. */
#ifndef DPROF_TRACER_TRACER_H
#define DPROF_TRACER_TRACER_H

#include "tracer/server/protocol.h"

struct tracer {
    pid_t pid; /* 0 until it is started */
    int fd;    /* readable when a reply has come; -1 once the tracer is gone */
    pid_t child;
    uint32_t serial;
    byte_vec input;
    byte_vec payload; /* what followed the reply that was last awaited */
    /* Gets each reply to TRACER_SAMPLE, with the stack. */
    void (*on_sample)(void *context, const struct tracer_reply *reply, const uint8_t *stack);
    void *context;
};

/* Both fork, so dprof must have one thread. On failure errno holds the cause. */
bool tracer_start(struct tracer *tracer);
/* Acts as fork does, but the new process is the tracer's child. */
pid_t tracer_start_with_child(struct tracer *tracer);
/* Whether Yama lets a process trace only its own descendants. */
bool tracer_must_be_ancestor(void);
/* A zeroed one can be freed. */
void tracer_free(struct tracer *tracer);

/* Never blocks. It sets the request's serial. */
bool tracer_send(struct tracer *tracer, struct tracer_request *request);
/* Passes on the samples that have come. Returns false if nothing has come by the deadline. */
bool tracer_take_samples(struct tracer *tracer, uint64_t deadline_ns);
/* Sends a request, and waits for its reply. */
bool tracer_ask(struct tracer *tracer, struct tracer_request *request, uint64_t timeout_ns,
                struct tracer_reply *reply);

/* waitid for the end of a child of dprof or of the tracer. */
bool tracer_wait_for_child(struct tracer *tracer, pid_t pid, int options, struct child_end *end);

#endif
