/* The registers that compact rules follow, and one step by such a rule over a copied stack. */
#ifndef DPROF_UNWIND_CURSOR_H
#define DPROF_UNWIND_CURSOR_H

#include "abi/unwind_rule.h"
#include "arch/stack_copy.h"

struct unwind_cursor {
    uint64_t pc;
    uint64_t sp;
    uint64_t fp;   /* 0 if unknown, which makes any rule that needs it fail */
    uint64_t link; /* the link register in the last frame that was innermost or interrupted, or 0 */
};

/* For RULE_REALIGNED, it is where the CFA is stored. */
static inline uint64_t unwind_cursor_cfa(const struct unwind_cursor *cursor,
                                         struct unwind_rule rule)
{
    return (rule.kind == RULE_FROM_SP ? cursor->sp : cursor->fp) +
           (uint64_t)(int64_t)rule.cfa_offset;
}

/* In an epilogue fp is restored already, and its slot lies below the copy. */
static inline void unwind_cursor_leave(struct unwind_cursor *cursor, const struct stack_copy *stack,
                                       uint64_t cfa, int64_t fp_offset, size_t word_bytes)
{
    if (fp_offset)
        stack_copy_read(stack, cfa + (uint64_t)fp_offset, word_bytes, &cursor->fp);
    cursor->sp = cfa;
}

/* Steps by a rule that has `is_plain`. Fails, leaving the cursor as it is, if the return address
 * lies outside the copy, or the CFA is not above sp. */
static inline bool unwind_cursor_step_plain(struct unwind_cursor *cursor,
                                            const struct stack_copy *stack, struct unwind_rule rule)
{
    uint64_t cfa = unwind_cursor_cfa(cursor, rule);

    if (cfa <= cursor->sp ||
        !stack_copy_read(stack, cfa + (uint64_t)rule.ra_offset, sizeof cfa, &cursor->pc))
        return false;
    unwind_cursor_leave(cursor, stack, cfa, rule.fp_offset, sizeof cfa);
    return true;
}

/* The same by any rule of the first three kinds. On failure it sets the address that it needed. */
static inline bool unwind_cursor_step(struct unwind_cursor *cursor, const struct stack_copy *stack,
                                      struct unwind_rule rule, size_t word_bytes, bool has_called,
                                      uint64_t *missed_address)
{
    uint64_t cfa = unwind_cursor_cfa(cursor, rule);
    bool is_realigned = rule.kind == RULE_REALIGNED;

    if (is_realigned && !stack_copy_read(stack, cfa, word_bytes, &cfa)) {
        *missed_address = cfa;
        return false;
    }

    uint64_t ra_slot = cfa + (uint64_t)rule.ra_offset;

    if (rule.uses_link_register) {
        /* A call has overwritten the register. A leaf may share its caller's sp. */
        if (has_called || !cursor->link || cfa < cursor->sp)
            return false;
        cursor->pc = cursor->link;
    } else if (cfa <= cursor->sp || !stack_copy_read(stack, ra_slot, word_bytes, &cursor->pc)) {
        *missed_address = ra_slot;
        return false;
    }
    unwind_cursor_leave(cursor, stack, cfa,
                        is_realigned ? (int64_t)(cursor->fp - cfa) : rule.fp_offset, word_bytes);
    return true;
}

#endif
