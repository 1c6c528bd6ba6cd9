/* Reads from a loaded module's .eh_frame how one frame leads to its caller. It covers what
 * compilers emit at a call, and reads nothing outside the ranges that it is given. */
#ifndef DPROF_HOOKS_FRAME_RULE_H
#define DPROF_HOOKS_FRAME_RULE_H

#include <stdbool.h>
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

struct frame_tables {
    struct byte_range index;   /* .eh_frame_hdr */
    struct byte_range entries; /* the segment that holds .eh_frame */
};

/* The address of .eh_frame, from an index of the usual kind; otherwise NULL. */
const uint8_t *frame_rule_locate_entries(struct byte_range index);
struct frame_rule frame_rule_find(const struct frame_tables *tables, uintptr_t address);

#endif
