#include "hooks/unwind/frame_program.h"

#include "arch/native.h"

/* DW_CFA_* and DW_OP_*. The last three instructions hold an operand in their low bits. */
enum {
    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEFINE = 0x0c,
    CFA_DEFINE_REGISTER = 0x0d,
    CFA_DEFINE_OFFSET = 0x0e,
    CFA_DEFINE_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_SIGNED = 0x11,
    CFA_ARGUMENTS_SIZE = 0x2e,
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND = 0x3f,
    OP_DEREFERENCE = 0x06,
    OP_REGISTER_PLUS = 0x70,
};

#define NO_REGISTER UINT32_MAX
#define NUMBER_BITS (8 * sizeof(uintptr_t))

uint32_t frame_program_read(struct byte_range *bytes, size_t size_bytes)
{
    uint32_t value = 0;

    for (size_t i = 0; i < size_bytes && bytes->start < bytes->end; i++)
        value |= (uint32_t)*bytes->start++ << 8 * i;
    return value;
}

uintptr_t frame_program_read_number(struct byte_range *bytes, bool is_signed)
{
    uintptr_t value = 0;
    unsigned shift = 0;
    uint32_t byte;

    do {
        byte = frame_program_read(bytes, 1);
        value |= shift < NUMBER_BITS ? (uintptr_t)(byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && (byte & 0x40) && shift < NUMBER_BITS ? value | UINTPTR_MAX << shift : value;
}

void frame_program_skip(struct byte_range *bytes, size_t size_bytes)
{
    bytes->start =
        size_bytes < (size_t)(bytes->end - bytes->start) ? bytes->start + size_bytes : bytes->end;
}

struct byte_range frame_program_read_block(struct byte_range *bytes)
{
    size_t size_bytes = frame_program_read_number(bytes, false);
    const uint8_t *start = bytes->start;

    frame_program_skip(bytes, size_bytes);
    return (struct byte_range){start, bytes->start};
}

static uint32_t read_operand(struct byte_range *code)
{
    return (uint32_t)frame_program_read_number(code, false);
}

static void save(struct frame_program *program, uint32_t number, enum saving how,
                 uintptr_t factored)
{
    struct saved_register saved = {how, (int32_t)(factored * (uintptr_t)program->data_factor)};

    if (number == ARCH_FP)
        program->state.fp = saved;
    else if (number == ARCH_PC)
        program->state.pc = saved;
}

static void restore(struct frame_program *program, uint32_t number)
{
    if (number == ARCH_FP)
        program->state.fp = program->initial.fp;
    else if (number == ARCH_PC)
        program->state.pc = program->initial.pc;
}

/* The one expression that occurs at calls: a load from a register plus an offset. */
static void define_by_expression(struct frame_state *state, struct byte_range expression)
{
    state->base = frame_program_read(&expression, 1) - OP_REGISTER_PLUS;
    state->offset = (int32_t)frame_program_read_number(&expression, true);
    state->is_indirect = true;
    if (frame_program_read(&expression, 1) != OP_DEREFERENCE || expression.start != expression.end)
        state->base = NO_REGISTER;
}

static enum saving classify_expression(struct byte_range expression)
{
    return expression.end - expression.start == 2 &&
                   frame_program_read(&expression, 2) == OP_REGISTER_PLUS + ARCH_FP
               ? SAVED_AT_FP
               : SAVED_OTHERWISE;
}

static bool apply_to_register(struct frame_program *program, unsigned opcode,
                              struct byte_range *code)
{
    uint32_t number = read_operand(code);

    switch (opcode) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_SIGNED:
        save(program, number, SAVED_AT_OFFSET,
             frame_program_read_number(code, opcode == CFA_OFFSET_SIGNED));
        return true;
    case CFA_RESTORE_EXTENDED:
        restore(program, number);
        return true;
    case CFA_UNDEFINED:
    case CFA_SAME_VALUE:
        save(program, number, opcode == CFA_UNDEFINED ? SAVED_NOWHERE : SAVED_IN_PLACE, 0);
        return true;
    case CFA_REGISTER:
        save(program, number, SAVED_OTHERWISE, read_operand(code));
        return true;
    case CFA_EXPRESSION:
        save(program, number, classify_expression(frame_program_read_block(code)), 0);
        return true;
    default:
        return opcode == CFA_ARGUMENTS_SIZE;
    }
}

static bool apply(struct frame_program *program, unsigned opcode, struct byte_range *code)
{
    struct frame_state *state = &program->state;

    switch (opcode) {
    case CFA_NOP:
        return true;
    case CFA_REMEMBER_STATE:
        if (program->remembered_count == FRAME_MAX_REMEMBERED)
            return false;
        program->remembered[program->remembered_count++] = *state;
        return true;
    case CFA_RESTORE_STATE:
        if (!program->remembered_count)
            return false;
        *state = program->remembered[--program->remembered_count];
        return true;
    case CFA_DEFINE:
    case CFA_DEFINE_REGISTER:
        state->base = read_operand(code);
        state->offset = opcode == CFA_DEFINE ? (int32_t)read_operand(code) : state->offset;
        state->is_indirect = false;
        return true;
    case CFA_DEFINE_OFFSET:
        state->offset = (int32_t)read_operand(code);
        return true;
    case CFA_DEFINE_EXPRESSION:
        define_by_expression(state, frame_program_read_block(code));
        return true;
    default:
        return apply_to_register(program, opcode, code);
    }
}

bool frame_program_run(struct frame_program *program, struct byte_range code, uintptr_t position)
{
    for (uintptr_t reached = 0; code.start < code.end && reached <= position;) {
        unsigned opcode = *code.start++;

        if (opcode >= CFA_RESTORE)
            restore(program, opcode & CFA_OPERAND);
        else if (opcode >= CFA_OFFSET)
            save(program, opcode & CFA_OPERAND, SAVED_AT_OFFSET, read_operand(&code));
        else if (opcode >= CFA_ADVANCE)
            reached += (opcode & CFA_OPERAND) * program->code_factor;
        else if (opcode >= CFA_ADVANCE_1 && opcode <= CFA_ADVANCE_4)
            reached +=
                frame_program_read(&code, 1U << (opcode - CFA_ADVANCE_1)) * program->code_factor;
        else if (!apply(program, opcode, &code))
            return false;
    }
    return true;
}
