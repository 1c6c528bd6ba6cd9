/* What a walk of the thread's own stack and a walk of any other have in common. */
#ifndef DPROF_HOOKS_UNWIND_WALK_H
#define DPROF_HOOKS_UNWIND_WALK_H

#include "arch/frame_abi.h"
#include "hooks/core/thread.h"

enum {
    WORD_BYTES = sizeof(uintptr_t),
};

/* Of the frame that a fiber's first function returns to. */
#define FIBER_EXIT_RULE                                                                            \
    ((struct unwind_rule){.kind = RULE_OUTERMOST, .origin = RULE_BY_INSTRUCTIONS})

struct cursor {
    uintptr_t sp;
    uintptr_t pc;
    uintptr_t fp;
};

/* The new stack is the outermost `kept` frames of the old one, and then those from `fresh` on. */
struct walk {
    struct stack_frame *fresh;
    uint32_t fresh_count;
    uint32_t kept;
};

/* Where a frame with that rule has its return address. Without a link register, the offset is a
 * constant. */
static inline uintptr_t ra_slot(uintptr_t cfa, const struct unwind_rule *rule)
{
    const struct unwind_rule *at_entry = &ARCH_OWN_FRAME_ABI->at_entry;

    return cfa + (uintptr_t)(at_entry->uses_link_register ? rule : at_entry)->ra_offset;
}

/* A walk starts at a call and doesn't follow the link register, so such a rule cuts it. */
static inline bool needs_link_register(const struct unwind_rule *rule)
{
    return ARCH_OWN_FRAME_ABI->at_entry.uses_link_register && rule->uses_link_register;
}

#endif
