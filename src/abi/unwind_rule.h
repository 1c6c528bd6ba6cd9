/* The compact rule that takes a stack walk from one frame to its caller, in dprof and in the hooks.
 *
 * A rule belongs to one instruction of one module, and fits in a 64-bit word that is never zero.
 * The canonical frame address (CFA) is the caller's stack pointer at the call. */
#ifndef DPROF_ABI_UNWIND_RULE_H
#define DPROF_ABI_UNWIND_RULE_H

#include <stdbool.h>
#include <stdint.h>

enum unwind_rule_kind {
    RULE_FROM_SP = 1, /* the CFA is sp + cfa_offset */
    RULE_FROM_FP,     /* the CFA is fp + cfa_offset */
    RULE_REALIGNED,   /* the CFA is stored at fp + cfa_offset, and the caller's fp at fp */
    RULE_SIGNAL,      /* a signal trampoline, whose caller was interrupted */
    RULE_COMPLEX,     /* needs more registers, or another expression */
    RULE_OUTERMOST,   /* the thread's entry: there is no caller */
    RULE_MISSING,     /* nothing is known that leads on from here */
};

/* The caller that a rule gives must be checked, unless the rule is from a table. */
enum unwind_rule_origin {
    RULE_BY_TABLE,
    RULE_BY_INSTRUCTIONS,
    RULE_BY_CONVENTION, /* the instructions show nothing, and a frame record is assumed */
};

enum {
    RULE_MAX_CFA_OFFSET = (1 << 23) - 1,
};

/* Under RULE_SIGNAL the three offsets count from sp, and are where the interrupted sp, pc and fp
 * are saved. They are all 0 if the table doesn't put it that way. */
struct unwind_rule {
    unsigned kind : 3;
    unsigned origin : 2;
    /* The return address is still in the link register, and `ra_offset` has no meaning. Such a rule
     * applies only to a frame that is innermost, or that a signal has interrupted. */
    bool uses_link_register : 1;
    bool is_plain : 1;  /* dprof's mark on the rules that its fast path takes */
    bool is_hidden : 1; /* the hooks' mark on the frames that they leave out */
    signed cfa_offset : 24;
    int16_t ra_offset; /* where the return address is saved, from the CFA */
    int16_t fp_offset; /* the same for fp; 0 if it isn't saved */
};

union unwind_rule_word {
    struct unwind_rule rule;
    uint64_t word;
};

_Static_assert(sizeof(struct unwind_rule) == sizeof(uint64_t), "a rule is one word");

#endif
