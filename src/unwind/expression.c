#include "unwind/expression.h"

#include <dwarf.h>

enum {
    MAX_DEPTH = 64,
    MAX_OPERATIONS = 1024, /* an expression can loop */
};

struct machine {
    struct evaluation *evaluation;
    struct byte_cursor whole;
    struct byte_cursor code; /* the rest */
    uint64_t values[MAX_DEPTH];
    size_t depth;
};

/* Cuts a value to the size of an address. */
static uint64_t wrap(const struct evaluation *evaluation, uint64_t value)
{
    return evaluation->abi->word_bytes == sizeof(uint32_t) ? (uint32_t)value : value;
}

static uint64_t fail(struct evaluation *evaluation)
{
    evaluation->has_failed = true;
    return 0;
}

uint64_t expression_register(struct evaluation *evaluation, uint64_t number, int64_t offset)
{
    unsigned place = arch_register_place(evaluation->abi, number);

    if (place == ARCH_REGISTER_COUNT || !(evaluation->registers->known >> place & 1))
        return fail(evaluation);
    return wrap(evaluation, evaluation->registers->values[place] + (uint64_t)offset);
}

uint64_t expression_load(struct evaluation *evaluation, uint64_t address)
{
    uint64_t word = 0;

    if (evaluation->has_failed ||
        stack_copy_read(evaluation->stack, address, evaluation->abi->word_bytes, &word))
        return word;
    evaluation->missed_address = address;
    return fail(evaluation);
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        fail(machine->evaluation);
    else
        machine->values[machine->depth++] = wrap(machine->evaluation, value);
}

static uint64_t pop(struct machine *machine)
{
    return machine->depth ? machine->values[--machine->depth] : fail(machine->evaluation);
}

static uint64_t pick(struct machine *machine, uint64_t index)
{
    return index < machine->depth ? machine->values[machine->depth - 1 - index]
                                  : fail(machine->evaluation);
}

/* Moves the top value below the next `count`. */
static void sink(struct machine *machine, size_t count)
{
    uint64_t top = pick(machine, 0);

    if (count >= machine->depth) {
        fail(machine->evaluation);
        return;
    }

    uint64_t *place = &machine->values[machine->depth - 1 - count];

    memmove(place + 1, place, count * sizeof *place);
    *place = top;
}

static void jump_if(struct machine *machine, bool condition)
{
    int64_t distance = sign_extend(byte_cursor_fixed(&machine->code, 2), 2);
    uint64_t position = machine->whole.left_bytes - machine->code.left_bytes;

    if (condition && !machine->code.has_failed)
        machine->code = byte_cursor_after(machine->whole, position + (uint64_t)distance, 1);
}

static uint64_t combine(struct evaluation *evaluation, unsigned operation, uint64_t left,
                        uint64_t right)
{
    int64_t signed_left = sign_extend(left, evaluation->abi->word_bytes);
    int64_t signed_right = sign_extend(right, evaluation->abi->word_bytes);

    switch (operation) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_div:
        return !right               ? fail(evaluation)
               : signed_right == -1 ? -left
                                    : (uint64_t)(signed_left / signed_right);
    case DW_OP_mod:
        return right ? left % right : fail(evaluation);
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_shra:
        return (uint64_t)(signed_left >> (right < 64 ? right : 63));
    case DW_OP_eq:
    case DW_OP_ne:
        return (left == right) == (operation == DW_OP_eq);
    case DW_OP_lt:
    case DW_OP_ge:
        return (signed_left < signed_right) == (operation == DW_OP_lt);
    case DW_OP_gt:
    case DW_OP_le:
        return (signed_left > signed_right) == (operation == DW_OP_gt);
    default:
        return fail(evaluation);
    }
}

/* Runs an operation that pushes one value, and returns that. */
static uint64_t compute(struct machine *machine, unsigned operation)
{
    struct evaluation *evaluation = machine->evaluation;
    struct byte_cursor *code = &machine->code;
    uint64_t value;

    switch (operation) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return operation - DW_OP_lit0;
    case DW_OP_const1u ... DW_OP_const8s: {
        /* They come in pairs, the unsigned one first, and double in size. */
        size_t size_bytes = 1U << (operation - DW_OP_const1u) / 2;

        value = byte_cursor_fixed(code, size_bytes);
        return (operation - DW_OP_const1u) % 2 ? (uint64_t)sign_extend(value, size_bytes) : value;
    }
    case DW_OP_constu:
    case DW_OP_consts:
        return byte_cursor_any_leb128(code, operation == DW_OP_consts);
    case DW_OP_reg0 ... DW_OP_reg31:
        return expression_register(evaluation, operation - DW_OP_reg0, 0);
    case DW_OP_breg0 ... DW_OP_breg31:
    case DW_OP_bregx:
        value = operation == DW_OP_bregx ? byte_cursor_leb128(code) : operation - DW_OP_breg0;
        return expression_register(evaluation, value, byte_cursor_signed_leb128(code));
    case DW_OP_dup:
    case DW_OP_over:
        return pick(machine, operation == DW_OP_over);
    case DW_OP_pick:
        return pick(machine, byte_cursor_fixed(code, 1));
    case DW_OP_deref:
        return expression_load(evaluation, pop(machine));
    case DW_OP_deref_size:
        value = byte_cursor_fixed(code, 1);
        return expression_load(evaluation, pop(machine)) &
               (value < sizeof value ? ~(UINT64_MAX << 8 * value) : UINT64_MAX);
    case DW_OP_plus_uconst:
        return pop(machine) + byte_cursor_leb128(code);
    case DW_OP_not:
        return ~pop(machine);
    case DW_OP_neg:
    case DW_OP_abs:
        value = pop(machine);
        return operation == DW_OP_neg || sign_extend(value, evaluation->abi->word_bytes) < 0
                   ? -value
                   : value;
    default:
        value = pop(machine);
        return combine(evaluation, operation, pop(machine), value);
    }
}

uint64_t expression_evaluate(struct evaluation *evaluation, struct byte_cursor code, uint64_t first)
{
    struct machine machine = {.evaluation = evaluation, .whole = code, .code = code};

    push(&machine, first);
    for (int i = 0; i < MAX_OPERATIONS && machine.code.left_bytes && !evaluation->has_failed; i++) {
        unsigned operation = (unsigned)byte_cursor_fixed(&machine.code, 1);

        if (operation == DW_OP_skip || operation == DW_OP_bra)
            jump_if(&machine, operation == DW_OP_skip || pop(&machine));
        else if (operation == DW_OP_swap || operation == DW_OP_rot)
            sink(&machine, operation == DW_OP_swap ? 1 : 2);
        else if (operation == DW_OP_drop)
            pop(&machine);
        else if (operation != DW_OP_nop)
            push(&machine, compute(&machine, operation));
    }
    return machine.code.left_bytes || machine.code.has_failed ? fail(evaluation) : pop(&machine);
}
