#include "cfi/compact.h"

#include "cfi/row.h"

/* DW_OP_ */
enum {
    OP_DEREF = 0x06,
    OP_BREG0 = 0x70,
};

#define COMPLEX ((struct unwind_rule){.kind = RULE_COMPLEX})

/* Whether the cell's value is stored at a fixed offset from that register. */
static bool is_stored_from(const struct cfi_table *table, struct cfi_cell cell, unsigned number,
                           int64_t *offset)
{
    if (cell.kind != CFI_EXPRESSION && cell.kind != CFI_VAL_EXPRESSION)
        return false;

    struct byte_cursor code = cfi_row_expression(table, cell);

    if (byte_cursor_fixed(&code, 1) != OP_BREG0 + number)
        return false;
    *offset = byte_cursor_signed_leb128(&code);
    return (cell.kind == CFI_EXPRESSION || byte_cursor_fixed(&code, 1) == OP_DEREF) &&
           !code.left_bytes && !code.has_failed;
}

static struct unwind_rule pack(enum unwind_rule_kind kind, int64_t cfa_offset, int64_t ra_offset,
                               int64_t fp_offset)
{
    struct unwind_rule rule = {.kind = kind,
                               .cfa_offset = (int32_t)cfa_offset,
                               .ra_offset = (int16_t)ra_offset,
                               .fp_offset = (int16_t)fp_offset};

    return rule.cfa_offset == cfa_offset && rule.ra_offset == ra_offset &&
                   rule.fp_offset == fp_offset
               ? rule
               : COMPLEX;
}

/* A trampoline's table gives each slot by an expression, or else from a CFA that follows sp. */
static bool is_stored_from_sp(const struct cfi_table *table, const struct cfi_row *row,
                              struct cfi_cell cell, const struct frame_abi *abi, int64_t *offset)
{
    if (cell.kind != CFI_OFFSET)
        return is_stored_from(table, cell, abi->sp, offset);
    *offset = (int64_t)row->cfa.offset + cell.offset;
    return row->cfa.kind == CFI_REGISTER && row->cfa.number == abi->sp;
}

static struct unwind_rule signal_rule(const struct cfi_table *table, const struct cfi_row *row,
                                      struct cfi_cell ra, const struct frame_abi *abi)
{
    struct cfi_cell sp = row->columns[abi->sp];
    struct unwind_rule rule = {0};
    int64_t sp_at;
    int64_t pc_at;
    int64_t fp_at;

    if (is_stored_from_sp(table, row, sp.kind == CFI_OFFSET ? sp : row->cfa, abi, &sp_at) &&
        is_stored_from_sp(table, row, ra, abi, &pc_at) &&
        is_stored_from_sp(table, row, row->columns[abi->fp], abi, &fp_at))
        rule = pack(RULE_SIGNAL, sp_at, pc_at, fp_at);
    rule.kind = RULE_SIGNAL;
    return rule;
}

/* The rule, given where the return address is. */
static struct unwind_rule frame_rule(const struct cfi_table *table, const struct cfi_row *row,
                                     int32_t ra_offset, const struct frame_abi *abi)
{
    struct cfi_cell cfa = row->cfa;
    struct cfi_cell sp = row->columns[abi->sp];
    struct cfi_cell fp = row->columns[abi->fp];
    bool saves_fp = fp.kind == CFI_OFFSET && fp.offset;
    int64_t cfa_at;
    int64_t fp_at;

    if (sp.kind != CFI_SAME_VALUE && (sp.kind != CFI_VAL_OFFSET || sp.offset))
        return COMPLEX;
    if (is_stored_from(table, cfa, abi->fp, &cfa_at) &&
        is_stored_from(table, fp, abi->fp, &fp_at) && !fp_at)
        return pack(RULE_REALIGNED, cfa_at, ra_offset, 0);
    if (cfa.kind != CFI_REGISTER || (cfa.number != abi->sp && cfa.number != abi->fp) ||
        (!saves_fp && fp.kind != CFI_SAME_VALUE))
        return COMPLEX;
    return pack(cfa.number == abi->sp ? RULE_FROM_SP : RULE_FROM_FP, cfa.offset, ra_offset,
                fp.offset);
}

struct unwind_rule cfi_compact_rule(const struct cfi_table *table, uint64_t address,
                                    const struct frame_abi *abi)
{
    struct cfi_fde fde;
    struct cfi_row row;

    /* A caller is looked up one byte before its return address. Most signal trampolines start their
     * FDE a byte early for that, but those in the vDSO of newer kernels don't. */
    if (!cfi_table_find(table, address, &fde) &&
        !(cfi_table_find(table, ++address, &fde) && fde.is_signal_frame))
        return (struct unwind_rule){.kind = RULE_MISSING};
    if (!cfi_row_find(table, &fde, address, &row))
        return COMPLEX;

    struct cfi_cell ra = row.columns[fde.ra_column];
    bool has_link_register = abi->at_entry.uses_link_register;
    bool is_in_link_register =
        has_link_register && ra.kind == CFI_SAME_VALUE && fde.ra_column == abi->ra;

    if (fde.is_signal_frame)
        return signal_rule(table, &row, ra, abi);
    if (ra.kind == CFI_UNDEFINED)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    if (!is_in_link_register &&
        (ra.kind != CFI_OFFSET || (!has_link_register && ra.offset != abi->at_entry.ra_offset)))
        return COMPLEX;

    struct unwind_rule rule = frame_rule(table, &row, ra.offset, abi);

    rule.uses_link_register = is_in_link_register;
    return rule;
}
