/* Walks a copied stack. Each instruction's rule is learnt once and kept with its module, so that
 * a warm frame costs one hash look-up and two loads. A caller that no table vouches for is checked,
 * and where no rule leads on, the stack is reported as cut. One thread uses an unwinder and the
 * modules that it meets. */
#ifndef DPROF_UNWIND_UNWINDER_H
#define DPROF_UNWIND_UNWINDER_H

#include "unwind/stepper.h"

struct unwind_request {
    struct address_space *space;
    const struct registers *registers; /* sp and pc must be known; the rest need not be */
    struct stack_copy stack;
    /* Opens a mapping's module and calls mapping_resolve, when a frame first lies in it. */
    void (*resolve)(void *context, struct mapping *mapping);
    void *context;
    uint64_t outermost_hint; /* `last_sp` from the thread's previous walk, or 0; only for speed */
    /* Reads code that has no file, and returns how many bytes it got. It may be NULL. */
    size_t (*read_code)(void *context, uint64_t address, void *bytes, size_t size_bytes);
};

struct unwind_result {
    size_t count;  /* 0 if the pc lies in no mapping */
    bool is_whole; /* the last frame is the entry of the thread or of a fiber */
    bool is_fiber;
    uint64_t missed_address; /* if the walk ran off the copy, the address that it needed */
    uint64_t last_sp;
    struct module *assumed_in; /* of a frame whose caller only the frame pointer gave, or NULL */
};

/* Writes the frames, innermost first. */
struct unwind_result unwinder_walk(struct stepper *stepper, const struct unwind_request *request,
                                   struct code_frame *frames, size_t max_frames);

#endif
