/* One row of a 32-bit module's unwind table, as libdwarf interprets it. This hides how libdwarf's
 * frame interface differs between versions. It keeps no state. */
#ifndef DPROF_UNWIND_FRAME_ROW_H
#define DPROF_UNWIND_FRAME_ROW_H

#include "arch/registers.h"
#include "symbols/elf/eh_frame.h"

enum {
    FRAME_ROW_MAX_EXPRESSION_BYTES = 32,
};

enum column_kind {
    COLUMN_SAME,
    COLUMN_UNDEFINED,
    COLUMN_UNSUPPORTED,
    COLUMN_REGISTER,      /* the value is that of register `number`, plus `offset` */
    COLUMN_AT_OFFSET,     /* it is stored at the caller's stack pointer plus `offset` */
    COLUMN_EXPRESSION,    /* it is what the expression gives */
    COLUMN_AT_EXPRESSION, /* it is stored there */
};

struct frame_column {
    enum column_kind kind;
    unsigned number;
    int32_t offset;
    size_t expression_bytes;
    uint8_t expression[FRAME_ROW_MAX_EXPRESSION_BYTES];
};

/* Registers go by their 32-bit DWARF numbers. */
struct frame_row {
    struct frame_column cfa;
    struct frame_column registers[ARCH_COMPAT_REGISTER_COUNT];
};

bool frame_row_find(const struct eh_frame *frame, const struct eh_function *function,
                    uint64_t address, struct frame_row *row);

#endif
