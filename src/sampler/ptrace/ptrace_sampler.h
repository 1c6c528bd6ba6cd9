/* The state that the files of the ptrace back end share. */
#ifndef DPROF_SAMPLER_PTRACE_PTRACE_SAMPLER_H
#define DPROF_SAMPLER_PTRACE_PTRACE_SAMPLER_H

#include "sampler/backend/backend.h"
#include "sampler/ptrace/accounting.h"

struct capture {
    pid_t tid;
    struct stopped_state state;
    size_t stack_at; /* in `stacks` */
    size_t stack_bytes;
};

struct ptrace_sampler {
    struct sampler *sampler;
    struct ptrace_accounting accounting;
    uint64_t round_ns;    /* when the latest round began */
    uint64_t interval_ns; /* since the one before */
    uint64_t next_reconcile_ns;
    bool has_new_ids; /* since the last settling */
    bool has_reported_sanitizer;
    uint64_t next_round_ns;
    uint64_t next_refresh_ns;
    uint64_t random;
    pid_t last_id;
    pid_vec active_tids;
    uint64_t listed_change_count; /* the target's, when those were listed */
    uint64_t next_list_ns;
    size_t next_quiet_thread;
    size_t requested_count;
    VEC(struct capture) captures;
    byte_vec stacks;
};

/* ptrace_captures.c: asks the tracer for a sample, and takes the answer. */
void ptrace_captures_request(struct ptrace_sampler *backend, struct thread *thread);
void ptrace_captures_receive(void *context, const struct tracer_reply *reply, const uint8_t *stack);
/* Waits for the rest, and delivers the samples. */
void ptrace_captures_finish(struct ptrace_sampler *backend);

#endif
