/* Reads from a loaded module's .eh_frame or .debug_frame how one frame leads to its caller. It
 * covers what compilers emit at a call, and reads nothing outside the ranges that it is given. */
#ifndef DPROF_HOOKS_UNWIND_FRAME_RULE_H
#define DPROF_HOOKS_UNWIND_FRAME_RULE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum frame_kind {
    FRAME_UNKNOWN,   /* the stack is cut here */
    FRAME_UNLISTED,  /* the same, because no entry covers the address */
    FRAME_OUTERMOST, /* the thread's entry */
    FRAME_FROM_SP,   /* the caller's sp is sp + offset */
    FRAME_FROM_FP,
    FRAME_REALIGNED, /* it is stored at fp + offset, and the caller's fp at fp */
    FRAME_SIGNAL,    /* it is stored at sp + offset, among the interrupted registers */
};

enum {
    FRAME_RULE_BITS = 30,
    FRAME_OFFSET_BITS = 19,
    FRAME_FP_BITS = 7,
};

struct frame_rule {
    unsigned kind : 3;
    unsigned is_hidden : 1;
    unsigned fp_words : FRAME_FP_BITS; /* how far below the caller's sp its fp is saved, or 0 */
    signed offset_words : FRAME_OFFSET_BITS;
};

struct byte_range {
    const uint8_t *start;
    const uint8_t *end;
};

/* A function's start and its entry, each as a distance from the tables' base for it. */
struct frame_pair {
    int32_t function;
    int32_t entry;
};

struct frame_tables {
    const struct frame_pair *pairs; /* in the order of the functions */
    size_t count;
    uintptr_t function_base;
    const uint8_t *entry_base;
    struct byte_range entries; /* holds them all */
    bool is_debug_frame;       /* whose addresses count from `function_base` too */
};

/* Takes the pairs from an .eh_frame_hdr of the usual kind. Returns the address of .eh_frame, or
 * NULL. */
const uint8_t *frame_rule_take_index(struct frame_tables *tables, struct byte_range index);
/* Lists the functions of `entries`, which must be the whole section, in their order there. Returns
 * how many there are, of which it writes no more than `room`. */
size_t frame_rule_list(const struct frame_tables *tables, struct frame_pair *pairs, size_t room);
struct frame_rule frame_rule_find(const struct frame_tables *tables, uintptr_t address);

#endif
