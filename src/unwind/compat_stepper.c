#include "unwind/compat_stepper.h"

#include <dwarf.h>

#include "unwind/frame_row.h"

enum {
    WORD_BYTES = 4,
    MAX_OPERANDS = 8,
};

/* A frame, as its row is applied to it. After a failure, `has_failed` stays set. */
struct machine {
    const struct registers *registers;
    const struct stack_copy *stack;
    uint32_t cfa;
    uint32_t operands[MAX_OPERANDS];
    size_t operand_count;
    bool has_failed;
    uint64_t missed_address;
};

static int32_t read_signed(const struct frame_column *column, size_t *position)
{
    uint32_t value = 0;

    for (unsigned shift = 0; shift < 32 && *position < column->expression_bytes; shift += 7) {
        uint32_t byte = column->expression[(*position)++];

        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return (int32_t)(byte & 0x40 && shift < 25 ? value | UINT32_MAX << (shift + 7) : value);
    }
    return (int32_t)value;
}

static uint32_t read_register(struct machine *machine, unsigned compat_number)
{
    unsigned number = arch_widen_register(compat_number);

    machine->has_failed |= !(machine->registers->known >> number & 1);
    return machine->has_failed ? 0 : (uint32_t)machine->registers->values[number];
}

static uint32_t load(struct machine *machine, uint32_t address)
{
    uint64_t word = 0;

    if (!machine->has_failed &&
        !stack_copy_read_sized(machine->stack, address, WORD_BYTES, &word)) {
        machine->has_failed = true;
        machine->missed_address = address;
    }
    return (uint32_t)word;
}

static void push(struct machine *machine, uint32_t value)
{
    machine->has_failed |= machine->operand_count == MAX_OPERANDS;
    if (!machine->has_failed)
        machine->operands[machine->operand_count++] = value;
}

static uint32_t pop(struct machine *machine)
{
    machine->has_failed |= !machine->operand_count;
    return machine->has_failed ? 0 : machine->operands[--machine->operand_count];
}

static uint32_t combine(struct machine *machine, unsigned operation)
{
    uint32_t right = pop(machine);
    uint32_t left = pop(machine);

    switch (operation) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_and:
        return left & right;
    case DW_OP_shl:
        return right < 32 ? left << right : 0;
    case DW_OP_ge:
        return (int32_t)left >= (int32_t)right;
    default:
        machine->has_failed = true;
        return 0;
    }
}

/* Knows the operations that realigned frames, PLT stubs and signal trampolines use. */
static uint32_t evaluate(struct machine *machine, const struct frame_column *column)
{
    machine->operand_count = 0;
    push(machine, machine->cfa);
    for (size_t position = 0; position < column->expression_bytes;) {
        unsigned operation = column->expression[position++];

        if (operation >= DW_OP_lit0 && operation <= DW_OP_lit31)
            push(machine, operation - DW_OP_lit0);
        else if (operation >= DW_OP_breg0 && operation <= DW_OP_breg31)
            push(machine, read_register(machine, operation - DW_OP_breg0) +
                              (uint32_t)read_signed(column, &position));
        else if (operation == DW_OP_deref)
            push(machine, load(machine, pop(machine)));
        else
            push(machine, combine(machine, operation));
    }
    return pop(machine);
}

static uint32_t value_of(struct machine *machine, const struct frame_column *column)
{
    machine->has_failed = false;
    machine->missed_address = 0;
    switch (column->kind) {
    case COLUMN_REGISTER:
        return read_register(machine, column->number) + (uint32_t)column->offset;
    case COLUMN_AT_OFFSET:
        return load(machine, machine->cfa + (uint32_t)column->offset);
    case COLUMN_EXPRESSION:
        return evaluate(machine, column);
    case COLUMN_AT_EXPRESSION:
        return load(machine, evaluate(machine, column));
    default:
        machine->has_failed = true;
        return 0;
    }
}

static struct registers restore_registers(struct machine *machine, const struct frame_row *row)
{
    struct registers caller = *machine->registers;

    caller.values[ARCH_REGISTER_SP] = machine->cfa;
    for (unsigned i = 0; i < ARCH_COMPAT_REGISTER_COUNT; i++) {
        unsigned number = arch_widen_register(i);
        uint32_t value = value_of(machine, &row->registers[i]);
        /* An epilogue has restored it already, from a slot that is now below the copy. */
        bool is_restored =
            machine->missed_address && machine->missed_address < machine->stack->address;

        if (!machine->has_failed) {
            caller.values[number] = value;
            caller.known |= 1U << number;
        } else if (row->registers[i].kind != COLUMN_SAME && !is_restored) {
            caller.known &= ~(1U << number);
        }
    }
    return caller;
}

enum step_result compat_stepper_step(const struct module *module,
                                     const struct eh_function *function, uint64_t offset,
                                     const struct stack_copy *stack, struct registers *registers,
                                     uint64_t *missed_address)
{
    struct machine machine = {.registers = registers, .stack = stack};
    struct frame_row row;

    if (!frame_row_find(&module->eh_frame, function, offset, &row))
        return STEP_FAILED;
    if (row.registers[ARCH_COMPAT_REGISTER_PC].kind == COLUMN_UNDEFINED)
        return STEP_OUTERMOST;
    machine.cfa = value_of(&machine, &row.cfa);
    if (!machine.has_failed)
        value_of(&machine, &row.registers[ARCH_COMPAT_REGISTER_PC]);
    *missed_address = machine.missed_address;
    if (machine.has_failed)
        return STEP_FAILED;
    *registers = restore_registers(&machine, &row);
    return STEP_CALLER;
}

/* Matches an expression that starts with fp plus an offset, and then has `rest_bytes` more. */
static bool is_from_fp(const struct frame_column *column, size_t rest_bytes, int32_t *offset)
{
    size_t position = 1;

    *offset = read_signed(column, &position);
    return column->expression[0] == DW_OP_breg0 + ARCH_COMPAT_REGISTER_FP &&
           position + rest_bytes == column->expression_bytes;
}

static bool is_realigned(const struct frame_row *row, int32_t *cfa_offset)
{
    const struct frame_column *fp = &row->registers[ARCH_COMPAT_REGISTER_FP];
    int32_t fp_offset;

    return row->cfa.kind == COLUMN_EXPRESSION && is_from_fp(&row->cfa, 1, cfa_offset) &&
           row->cfa.expression[row->cfa.expression_bytes - 1] == DW_OP_deref &&
           fp->kind == COLUMN_AT_EXPRESSION && is_from_fp(fp, 0, &fp_offset) && !fp_offset;
}

static struct unwind_rule compact(const struct frame_row *row)
{
    const struct frame_column *pc = &row->registers[ARCH_COMPAT_REGISTER_PC];
    const struct frame_column *fp = &row->registers[ARCH_COMPAT_REGISTER_FP];
    struct unwind_rule complex = {.kind = RULE_COMPLEX};
    bool uses_sp = row->cfa.number == ARCH_COMPAT_REGISTER_SP;
    bool saves_fp = fp->kind == COLUMN_AT_OFFSET && fp->offset < 0 && fp->offset >= INT16_MIN;
    int32_t offset;

    if (pc->kind == COLUMN_UNDEFINED)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};
    if (pc->kind != COLUMN_AT_OFFSET || pc->offset != -WORD_BYTES ||
        row->registers[ARCH_COMPAT_REGISTER_SP].kind != COLUMN_SAME)
        return complex;
    if (is_realigned(row, &offset))
        return (struct unwind_rule){.kind = RULE_COMPAT_REALIGNED, .cfa_offset = offset};
    if (row->cfa.kind != COLUMN_REGISTER || (!saves_fp && fp->kind != COLUMN_SAME) ||
        (!uses_sp && row->cfa.number != ARCH_COMPAT_REGISTER_FP))
        return complex;
    return (struct unwind_rule){.kind = uses_sp ? RULE_COMPAT_FROM_SP : RULE_COMPAT_FROM_FP,
                                .cfa_offset = row->cfa.offset,
                                .fp_offset = (int16_t)(saves_fp ? fp->offset : 0)};
}

struct unwind_rule compat_stepper_learn(const struct module *module,
                                        const struct eh_function *function, uint64_t offset)
{
    struct frame_row row;

    if (!frame_row_find(&module->eh_frame, function, offset, &row))
        return (struct unwind_rule){.kind = RULE_MISSING};
    return compact(&row);
}
