/* Runs DWARF's call frame instructions, following only sp, fp and the return address. */
#ifndef DPROF_HOOKS_UNWIND_FRAME_PROGRAM_H
#define DPROF_HOOKS_UNWIND_FRAME_PROGRAM_H

#include <stddef.h>

#include "hooks/unwind/frame_rule.h"

enum {
    FRAME_MAX_REMEMBERED = 3,
};

enum saving {
    SAVED_IN_PLACE,
    SAVED_NOWHERE,
    SAVED_AT_OFFSET, /* from the caller's sp */
    SAVED_AT_FP,
    SAVED_OTHERWISE,
};

struct saved_register {
    enum saving how;
    int32_t offset;
};

/* The caller's sp is register `base` plus the offset, or is stored there. */
struct frame_state {
    uint32_t base;
    int32_t offset;
    bool is_indirect;
    struct saved_register fp;
    struct saved_register pc;
};

struct frame_program {
    uintptr_t code_factor;
    intptr_t data_factor;
    struct frame_state state;
    struct frame_state initial;
    struct frame_state remembered[FRAME_MAX_REMEMBERED];
    unsigned remembered_count;
};

/* Runs up to that position in the function. Fails on an instruction that it doesn't know. */
bool frame_program_run(struct frame_program *program, struct byte_range code, uintptr_t position);

/* Each consumes what it reads. Past the end there are zeroes. */
uint32_t frame_program_read(struct byte_range *bytes, size_t size_bytes);
uintptr_t frame_program_read_number(struct byte_range *bytes, bool is_signed);
struct byte_range frame_program_read_block(struct byte_range *bytes);
void frame_program_skip(struct byte_range *bytes, size_t size_bytes);

#endif
