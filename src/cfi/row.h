/* Runs an FDE's call frame instructions, to find the row of the unwind table for one address: how
 * the canonical frame address (CFA) and each of the caller's registers are recovered. */
#ifndef DPROF_CFI_ROW_H
#define DPROF_CFI_ROW_H

#include "cfi/table.h"

enum {
    CFI_COLUMN_COUNT = 32, /* later columns hold no general register, and are ignored */
};

/* DWARF's register rules. */
enum cfi_cell_kind {
    CFI_SAME_VALUE,
    CFI_UNDEFINED,
    CFI_OFFSET,         /* saved at CFA + offset */
    CFI_VAL_OFFSET,     /* it is CFA + offset */
    CFI_REGISTER,       /* it is register `number` + offset */
    CFI_EXPRESSION,     /* saved at the address that an expression gives */
    CFI_VAL_EXPRESSION, /* it is what an expression gives */
};

struct cfi_cell {
    uint8_t kind;
    uint8_t number; /* UINT8_MAX stands for any higher one too */
    int32_t offset; /* for an expression, its position in the table */
};

struct cfi_row {
    struct cfi_cell cfa; /* CFI_REGISTER or CFI_VAL_EXPRESSION */
    struct cfi_cell columns[CFI_COLUMN_COUNT];
};

/* Fails if the instructions are damaged or unknown. On success the row has the FDE's `ra_column`.
 */
bool cfi_row_find(const struct cfi_table *table, const struct cfi_fde *fde, uint64_t address,
                  struct cfi_row *row);

/* The operations of a cell's expression. */
static inline struct byte_cursor cfi_row_expression(const struct cfi_table *table,
                                                    struct cfi_cell cell)
{
    struct byte_cursor cursor = cfi_table_at(table, (uint32_t)cell.offset);

    return byte_cursor_block(&cursor);
}

#endif
