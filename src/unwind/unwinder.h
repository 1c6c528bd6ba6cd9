/* Walks a copied stack. Each instruction's rule is learnt once and kept with its module, so that
 * a warm frame costs one hash look-up and two loads. A caller that no table vouches for is checked,
 * and where no rule leads on, the stack is reported as cut. One thread does all walks through a
 * module. */
#ifndef DPROF_UNWIND_UNWINDER_H
#define DPROF_UNWIND_UNWINDER_H

#include "unwind/request.h"

struct unwind_result {
    size_t count;  /* 0 if the pc lies in no mapping */
    bool is_whole; /* the last frame is the entry of the thread or of a fiber */
    bool is_fiber;
    uint64_t missed_address; /* if the walk ran off the copy, the address that it needed */
    uint64_t last_sp;
    struct module *assumed_in; /* of a frame whose caller only the frame pointer gave, or NULL */
};

/* Writes the frames, innermost first. */
struct unwind_result unwinder_walk(const struct unwind_request *request, struct code_frame *frames,
                                   size_t max_frames);

#endif
