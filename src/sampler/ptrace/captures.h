/* Takes the ptrace back end's samples: has the tracer copy a thread's stack, and unwinds it. */
#ifndef DPROF_SAMPLER_PTRACE_CAPTURES_H
#define DPROF_SAMPLER_PTRACE_CAPTURES_H

#include "sampler/ptrace/accounting.h"

struct capture {
    pid_t tid;
    struct stopped_state state;
    size_t stack_at; /* in `stacks` */
    size_t stack_bytes;
};

struct ptrace_captures {
    struct sampler *sampler;
    struct ptrace_accounting *accounting;
    size_t requested_count; /* of threads whose reply hasn't come */
    VEC(struct capture) list;
    byte_vec stacks;
    bool has_reported_sanitizer;
};

void ptrace_captures_request(struct ptrace_captures *captures, struct thread *thread);
/* The tracer's `on_sample`, with the captures as its context. */
void ptrace_captures_receive(void *context, const struct tracer_reply *reply, const uint8_t *stack);
/* Waits for the rest, and delivers the round's samples. `interval_ns` is since the last one. */
void ptrace_captures_finish(struct ptrace_captures *captures, uint64_t interval_ns);

#endif
