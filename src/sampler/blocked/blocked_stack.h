/* Reads where a blocked thread is, and why, while it stays blocked. One thread uses a reader. */
#ifndef DPROF_SAMPLER_BLOCKED_BLOCKED_STACK_H
#define DPROF_SAMPLER_BLOCKED_BLOCKED_STACK_H

#include "sampler/blocked/futexes.h"
#include "sampler/blocked/wait_reason.h"
#include "sampler/blocked/wait_sites.h"
#include "sampler/core/state.h"

/* What a thread was found in. It fits a map's value, and is never 0 there. */
union known_call {
    struct {
        int32_t number;
        char state; /* as in struct task_stat */
    };
    uint64_t word;
};

struct blocked_reading;

struct blocked_reader {
    struct sampler *sampler;
    struct wait_sites sites;
    struct descriptor_names descriptors;
    struct futexes futexes;
    struct map stable_stacks; /* from the hash of one that stood still, to its known_call */
    struct map stable_sites;  /* from a process and registers to the one such site that had them */
    byte_vec stack;
    struct wait_reason reason;
    bool has_reported_denial;

    /* Whether the thread has been on a CPU since that reading began. With NULL, it is since its
     * user last knew it to be off one. */
    bool (*has_run)(void *context, const struct thread *thread,
                    const struct blocked_reading *reading);
    void *context;
};

/* Of one thread. */
struct blocked_reading {
    uint32_t stack_bytes;
    uint64_t ran_ns;     /* when it was last seen to have run; its user sets that, and the next */
    uint64_t timeslices; /* that it has had by now */

    /* The result: */
    struct wait_site *site;
    uint64_t began_ns;
    uint64_t call_ns; /* by when the registers had been read */
    uint64_t read_ns;
    union known_call call;
    struct blocked_call registers;
    bool may_be_torn;    /* the thread ran before its stack was copied */
    bool is_provisional; /* what it waits on may get a better name */
    bool has_old_maps;   /* the stack is cut short, and newer mappings might complete it */
};

/* Returns false if the thread is running, woke too soon, or has ended. */
bool blocked_stack_read(struct blocked_reader *reader, struct thread *thread,
                        struct blocked_reading *reading);
/* Whether reading the same wait again could give more. */
bool blocked_stack_may_improve(const struct thread *thread, const struct blocked_reading *reading,
                               uint64_t now_ns);
/* The site of a wait that may be over, without the name of any descriptor. */
struct wait_site *blocked_stack_explain(struct blocked_reader *reader, const struct sample *stack,
                                        const struct wait_facts *facts, bool is_through_hook);
/* The system call in which a thread has been seen to wait with that stack, or NULL. */
const char *blocked_stack_call_at(const struct blocked_reader *reader, const struct sample *stack);
/* Frees the sites that aren't marked. */
void blocked_reader_sweep(struct blocked_reader *reader);
void blocked_reader_free(struct blocked_reader *reader);

#endif
