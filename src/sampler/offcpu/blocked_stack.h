/* Reads where a blocked thread is, and why, while it stays blocked. One thread uses a reader. */
#ifndef DPROF_SAMPLER_OFFCPU_BLOCKED_STACK_H
#define DPROF_SAMPLER_OFFCPU_BLOCKED_STACK_H

#include "sampler/core/state.h"
#include "sampler/offcpu/wait_reason.h"

struct blocked_reader {
    struct sampler *sampler;
    struct descriptor_names descriptors;
    byte_vec stack;
    bool has_reported_denial;

    /* The result, which lasts until the sampler next unwinds. The sample has no weight. */
    struct sample sample;
    struct wait_reason reason;
    bool has_old_maps; /* the stack is cut short, and newer mappings might complete it */
};

/* Returns false if the thread is running, or has ended. Its run time must just have been polled. */
bool blocked_stack_read(struct blocked_reader *reader, struct thread *thread);
void blocked_reader_free(struct blocked_reader *reader);

#endif
