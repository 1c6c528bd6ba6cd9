/* Follows io_uring's requests through the kernel's tracepoints, which needs root.
 *
 * Events slow every switch and fork of the threads that have them, so only processes that are known
 * to use io_uring get any. Their later threads and children inherit them. A thread can carry two
 * sets, and then tells everything twice. */
#ifndef DPROF_SAMPLER_URING_URING_TRACE_H
#define DPROF_SAMPLER_URING_URING_TRACE_H

#include "sampler/core/state.h"

enum uring_step {
    URING_SUBMITTED,
    URING_HAS_FILE, /* unless that is a registered one */
    URING_COMPLETED,
    URING_HAS_STACK, /* just before or after it is submitted; for some hundred requests a second */
    URING_STEP_COUNT,
};

struct uring_event {
    uint64_t time_ns;
    uint64_t request; /* the kernel's; 0 for a completion after which the request goes on */
    uint64_t key;     /* as uring_key gives it */
    enum uring_step step;
    pid_t pid;
    pid_t tid;
    int32_t value;  /* the opcode, the descriptor or the result */
    uint32_t flags; /* of a completion */
};

struct uring_sink {
    /* Events come in no order. The sample is NULL but for URING_HAS_STACK. */
    void (*event)(void *context, const struct uring_event *event, const struct sample *sample);
    void *context;
};

/* Returns NULL if the kernel refuses. With `is_exact`, every request has its stack. */
struct uring_trace *uring_trace_create(struct sampler *sampler, struct uring_sink sink,
                                       bool is_exact, struct error *error);
void uring_trace_destroy(struct uring_trace *trace);

bool uring_trace_attach(struct uring_trace *trace, pid_t pid, struct error *error);
/* Delivers all that has come. Returns how many events were lost since the last call. */
uint64_t uring_trace_read(struct uring_trace *trace);

/* Whether a ring is among the process's first descriptors. */
bool uring_trace_finds_ring(pid_t pid);

#endif
