#include "unwind/full_step.h"

#include "cfi/row.h"
#include "unwind/expression.h"

struct frame {
    const struct cfi_table *table;
    struct evaluation evaluation; /* of the last cell */
    uint64_t cfa;
};

/* `number` is the cell's column. */
static uint64_t value_of(struct frame *frame, struct cfi_cell cell, unsigned number)
{
    struct evaluation *evaluation = &frame->evaluation;
    uint64_t value = frame->cfa + (uint64_t)(int64_t)cell.offset;

    evaluation->has_failed = cell.kind == CFI_UNDEFINED;
    evaluation->missed_address = 0;
    if (cell.kind == CFI_SAME_VALUE || cell.kind == CFI_REGISTER)
        return expression_register(evaluation, cell.kind == CFI_REGISTER ? cell.number : number,
                                   cell.offset);
    if (cell.kind == CFI_EXPRESSION || cell.kind == CFI_VAL_EXPRESSION)
        value = expression_evaluate(evaluation, cfi_row_expression(frame->table, cell), frame->cfa);
    return cell.kind == CFI_OFFSET || cell.kind == CFI_EXPRESSION
               ? expression_load(evaluation, value)
               : value;
}

static struct registers restore_registers(struct frame *frame, const struct cfi_row *row)
{
    const struct evaluation *evaluation = &frame->evaluation;
    struct registers caller = *evaluation->registers;

    caller.values[ARCH_REGISTER_SP] = frame->cfa;
    for (unsigned number = 0; number < CFI_COLUMN_COUNT; number++) {
        unsigned place = arch_register_place(evaluation->abi, number);

        if (place == ARCH_REGISTER_COUNT || row->columns[number].kind == CFI_SAME_VALUE)
            continue;

        uint64_t value = value_of(frame, row->columns[number], number);
        /* An epilogue has restored it already, from a slot that is now below the copy. */
        bool is_restored =
            evaluation->missed_address && evaluation->missed_address < evaluation->stack->address;

        if (!evaluation->has_failed) {
            caller.values[place] = value;
            caller.known |= 1U << place;
        } else if (!is_restored) {
            caller.known &= ~(1U << place);
        }
    }
    return caller;
}

enum step_result full_step(const struct cfi_table *table, uint64_t address,
                           const struct stack_copy *stack, struct registers *registers,
                           uint64_t *missed_address)
{
    const struct frame_abi *abi = arch_frame_abi(table->word_bytes == sizeof(uint32_t));
    struct frame frame = {table, {.abi = abi, .registers = registers, .stack = stack}, 0};
    struct cfi_fde fde;
    struct cfi_row row;

    *missed_address = 0;
    if (!cfi_table_find(table, address, &fde) || !cfi_row_find(table, &fde, address, &row))
        return STEP_FAILED;

    struct cfi_cell ra = row.columns[fde.ra_column];

    if (ra.kind == CFI_UNDEFINED)
        return STEP_OUTERMOST;
    if (ra.kind == CFI_SAME_VALUE && !abi->at_entry.uses_link_register)
        return STEP_FAILED;
    /* A CFA that was never defined fails as a register that has no place. */
    frame.cfa = value_of(&frame, row.cfa, CFI_COLUMN_COUNT);

    uint64_t pc = frame.evaluation.has_failed ? 0 : value_of(&frame, ra, fde.ra_column);

    *missed_address = frame.evaluation.missed_address;
    if (frame.evaluation.has_failed)
        return STEP_FAILED;
    *registers = restore_registers(&frame, &row);
    registers->values[ARCH_REGISTER_PC] = pc;
    registers->known |= 1U << ARCH_REGISTER_PC;
    return STEP_CALLER;
}
