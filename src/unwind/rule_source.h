/* Learns what a walk needs to know about a place in the code, and keeps it with the module: from
 * .eh_frame, from Go's table, or else from the instructions. The unwinder's thread uses it. */
#ifndef DPROF_UNWIND_RULE_SOURCE_H
#define DPROF_UNWIND_RULE_SOURCE_H

#include "unwind/request.h"

struct code_place {
    const struct unwind_request *request;
    const struct mapping *mapping;
    uint64_t offset; /* as in a code_frame */
    bool has_called;
    const struct frame_abi *abi;
};

/* What a return address leads to, where no table says so. */
enum return_site {
    RETURN_ORDINARY,
    RETURN_NEAR_ENTRY, /* the code that follows a program's entry */
    RETURN_ENTRY,      /* of a program or a thread */
    RETURN_FIBER_EXIT,
    RETURN_SIGRETURN,
};

enum return_site rule_source_find_return_site(const struct code_place *place);
/* Adds the rule to the module's `rules`, unless the code has no file and so may change. */
struct unwind_rule rule_source_learn(const struct code_place *place);
/* Finds fp - sp there, if the unwind table says where the function starts. */
bool rule_source_find_depth(const struct code_place *place, uint32_t *depth_bytes);
/* Whether the place, taken as a caller's, can't be one: it is readable, and is no call's end. */
bool rule_source_denies_call(const struct code_place *place);

#endif
