#include "cfi/row.h"

/* DW_CFA_. The last three hold an operand in their low bits. */
enum {
    CFA_NOP = 0x00,
    CFA_SET_LOC = 0x01,
    CFA_ADVANCE_LOC1 = 0x02,
    CFA_ADVANCE_LOC2 = 0x03,
    CFA_ADVANCE_LOC4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEF_CFA = 0x0c,
    CFA_DEF_CFA_REGISTER = 0x0d,
    CFA_DEF_CFA_OFFSET = 0x0e,
    CFA_DEF_CFA_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_EXTENDED_SF = 0x11,
    CFA_DEF_CFA_SF = 0x12,
    CFA_DEF_CFA_OFFSET_SF = 0x13,
    CFA_VAL_OFFSET = 0x14,
    CFA_VAL_OFFSET_SF = 0x15,
    CFA_VAL_EXPRESSION = 0x16,
    CFA_AARCH64_NEGATE_RA_STATE = 0x2d,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_GNU_NEGATIVE_OFFSET_EXTENDED = 0x2f,
    CFA_ADVANCE_LOC = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_LOW_BITS = 0x3f,
};

enum {
    MAX_REMEMBERED = 16, /* bounds the looking ahead */
};

enum action {
    ACTION_UNKNOWN,
    ACTION_NONE,
    ACTION_SET_COLUMN,
    ACTION_RESTORE_COLUMN,
    ACTION_SET_CFA,
    ACTION_SET_CFA_REGISTER,
    ACTION_SET_CFA_OFFSET,
    ACTION_REMEMBER,
    ACTION_RESTORE,
};

enum operand {
    OPERAND_NONE,
    OPERAND_UNSIGNED,
    OPERAND_FACTORED,
    OPERAND_FACTORED_SIGNED,
    OPERAND_FACTORED_NEGATED,
    OPERAND_REGISTER,
    OPERAND_EXPRESSION,
    OPERAND_ADVANCE,
    OPERAND_ADDRESS,
};

/* What an instruction does, whether a register's number follows its opcode, and what comes then. */
static const struct form {
    uint8_t action;
    bool has_register;
    uint8_t operand;
    uint8_t kind; /* of the cell that it sets */
} forms[CFA_LOW_BITS + 1] = {
    [CFA_NOP] = {ACTION_NONE, false, OPERAND_NONE, 0},
    [CFA_SET_LOC] = {ACTION_NONE, false, OPERAND_ADDRESS, 0},
    [CFA_ADVANCE_LOC1] = {ACTION_NONE, false, OPERAND_ADVANCE, 0},
    [CFA_ADVANCE_LOC2] = {ACTION_NONE, false, OPERAND_ADVANCE, 0},
    [CFA_ADVANCE_LOC4] = {ACTION_NONE, false, OPERAND_ADVANCE, 0},
    [CFA_OFFSET_EXTENDED] = {ACTION_SET_COLUMN, true, OPERAND_FACTORED, CFI_OFFSET},
    [CFA_RESTORE_EXTENDED] = {ACTION_RESTORE_COLUMN, true, OPERAND_NONE, 0},
    [CFA_UNDEFINED] = {ACTION_SET_COLUMN, true, OPERAND_NONE, CFI_UNDEFINED},
    [CFA_SAME_VALUE] = {ACTION_SET_COLUMN, true, OPERAND_NONE, CFI_SAME_VALUE},
    [CFA_REGISTER] = {ACTION_SET_COLUMN, true, OPERAND_REGISTER, CFI_REGISTER},
    [CFA_REMEMBER_STATE] = {ACTION_REMEMBER, false, OPERAND_NONE, 0},
    [CFA_RESTORE_STATE] = {ACTION_RESTORE, false, OPERAND_NONE, 0},
    [CFA_DEF_CFA] = {ACTION_SET_CFA, true, OPERAND_UNSIGNED, CFI_REGISTER},
    [CFA_DEF_CFA_REGISTER] = {ACTION_SET_CFA_REGISTER, true, OPERAND_NONE, CFI_REGISTER},
    [CFA_DEF_CFA_OFFSET] = {ACTION_SET_CFA_OFFSET, false, OPERAND_UNSIGNED, 0},
    [CFA_DEF_CFA_EXPRESSION] = {ACTION_SET_CFA, false, OPERAND_EXPRESSION, CFI_VAL_EXPRESSION},
    [CFA_EXPRESSION] = {ACTION_SET_COLUMN, true, OPERAND_EXPRESSION, CFI_EXPRESSION},
    [CFA_OFFSET_EXTENDED_SF] = {ACTION_SET_COLUMN, true, OPERAND_FACTORED_SIGNED, CFI_OFFSET},
    [CFA_DEF_CFA_SF] = {ACTION_SET_CFA, true, OPERAND_FACTORED_SIGNED, CFI_REGISTER},
    [CFA_DEF_CFA_OFFSET_SF] = {ACTION_SET_CFA_OFFSET, false, OPERAND_FACTORED_SIGNED, 0},
    [CFA_VAL_OFFSET] = {ACTION_SET_COLUMN, true, OPERAND_FACTORED, CFI_VAL_OFFSET},
    [CFA_VAL_OFFSET_SF] = {ACTION_SET_COLUMN, true, OPERAND_FACTORED_SIGNED, CFI_VAL_OFFSET},
    [CFA_VAL_EXPRESSION] = {ACTION_SET_COLUMN, true, OPERAND_EXPRESSION, CFI_VAL_EXPRESSION},
    [CFA_AARCH64_NEGATE_RA_STATE] = {ACTION_NONE, false, OPERAND_NONE, 0},
    [CFA_GNU_ARGS_SIZE] = {ACTION_NONE, false, OPERAND_UNSIGNED, 0},
    [CFA_GNU_NEGATIVE_OFFSET_EXTENDED] = {ACTION_SET_COLUMN, true, OPERAND_FACTORED_NEGATED,
                                          CFI_OFFSET},
};

struct program {
    const struct cfi_table *table;
    const struct cfi_fde *fde;
    struct byte_cursor code;
    uint64_t location; /* the address from which the row holds */
    uint64_t address;  /* whose row is wanted */
};

struct instruction {
    uint8_t action;
    uint8_t number; /* of the register that it is about */
    struct cfi_cell cell;
};

static uint8_t read_register(struct byte_cursor *code)
{
    uint64_t number = byte_cursor_leb128(code);

    return number < UINT8_MAX ? (uint8_t)number : UINT8_MAX;
}

/* Returns the cell's offset. An operand that is an address or an advance moves the location. */
static uint64_t read_operand(struct program *program, enum operand operand, unsigned opcode,
                             struct cfi_cell *cell)
{
    struct byte_cursor *code = &program->code;
    uint64_t factor = (uint64_t)program->fde->data_factor;
    uint64_t position = (uintptr_t)code->next - (uintptr_t)program->table->bytes;

    switch (operand) {
    case OPERAND_UNSIGNED:
        return byte_cursor_leb128(code);
    case OPERAND_FACTORED:
    case OPERAND_FACTORED_SIGNED:
    case OPERAND_FACTORED_NEGATED:
        return byte_cursor_any_leb128(code, operand == OPERAND_FACTORED_SIGNED) *
               (operand == OPERAND_FACTORED_NEGATED ? -factor : factor);
    case OPERAND_REGISTER:
        cell->number = read_register(code);
        return 0;
    case OPERAND_EXPRESSION:
        byte_cursor_block(code);
        return position;
    case OPERAND_ADVANCE:
        program->location +=
            byte_cursor_fixed(code, 1U << (opcode - CFA_ADVANCE_LOC1)) * program->fde->code_factor;
        return 0;
    case OPERAND_ADDRESS:
        program->location =
            cfi_table_read_pointer(program->table, code, program->fde->address_encoding);
        return 0;
    default:
        return 0;
    }
}

static struct instruction decode(struct program *program)
{
    unsigned opcode = (unsigned)byte_cursor_fixed(&program->code, 1);
    uint8_t low_bits = opcode & CFA_LOW_BITS;

    if (opcode >= CFA_RESTORE)
        return (struct instruction){.action = ACTION_RESTORE_COLUMN, .number = low_bits};
    if (opcode - low_bits == CFA_ADVANCE_LOC) {
        program->location += low_bits * program->fde->code_factor;
        return (struct instruction){.action = ACTION_NONE};
    }

    struct form form = forms[opcode >= CFA_OFFSET ? CFA_OFFSET_EXTENDED : opcode];
    struct instruction next = {form.action, low_bits, {.kind = form.kind}};

    if (form.has_register && opcode < CFA_OFFSET)
        next.number = read_register(&program->code);

    int64_t offset = (int64_t)read_operand(program, form.operand, opcode, &next.cell);

    next.cell.offset = (int32_t)offset;
    if (program->code.has_failed || next.cell.offset != offset)
        next.action = ACTION_UNKNOWN;
    return next;
}

static bool has_more(const struct program *program)
{
    return program->code.left_bytes && program->location <= program->address;
}

/* Whatever lies between remembering the state and restoring it has no lasting effect. So if the
 * state is restored before the wanted address, all that is skipped. That saves a stack of rows, for
 * which a hook on a small stack has no room. Returns whether it skipped. */
static bool skip_to_restore(struct program *program)
{
    struct program ahead = *program;

    for (size_t depth = 1; has_more(&ahead);) {
        enum action action = decode(&ahead).action;

        if (action == ACTION_UNKNOWN)
            break;
        depth += action == ACTION_REMEMBER;
        if (action == ACTION_RESTORE && --depth == 0) {
            *program = ahead;
            return true;
        }
    }
    return false;
}

/* A CFA keeps its offset while an expression defines it, so `by_register` is held beside the row.
 */
static void define_cfa(struct instruction next, struct cfi_cell *by_register, struct cfi_cell *cfa)
{
    if (next.cell.kind == CFI_VAL_EXPRESSION) {
        *cfa = next.cell;
        return;
    }
    if (next.action != ACTION_SET_CFA_OFFSET)
        *by_register = (struct cfi_cell){CFI_REGISTER, next.number, by_register->offset};
    if (next.action != ACTION_SET_CFA_REGISTER)
        by_register->offset = next.cell.offset;
    if (next.action != ACTION_SET_CFA_OFFSET || cfa->kind == CFI_REGISTER)
        *cfa = *by_register;
}

/* `restored` has a bit for each column that is to get its rule from the CIE again. */
static void set_column(struct instruction next, uint32_t *restored, struct cfi_row *row)
{
    if (next.number >= CFI_COLUMN_COUNT)
        return;
    row->columns[next.number] = next.cell;
    *restored &= ~(UINT32_C(1) << next.number);
    *restored |= (uint32_t)(next.action == ACTION_RESTORE_COLUMN) << next.number;
}

static bool run(struct program *program, uint32_t *restored, struct cfi_row *row)
{
    struct cfi_cell by_register = row->cfa;

    for (unsigned remembered = 0; has_more(program);) {
        struct instruction next = decode(program);

        switch (next.action) {
        case ACTION_NONE:
            break;
        case ACTION_SET_COLUMN:
        case ACTION_RESTORE_COLUMN:
            set_column(next, restored, row);
            break;
        case ACTION_SET_CFA:
        case ACTION_SET_CFA_REGISTER:
        case ACTION_SET_CFA_OFFSET:
            define_cfa(next, &by_register, &row->cfa);
            break;
        case ACTION_REMEMBER:
            if (!skip_to_restore(program) && ++remembered > MAX_REMEMBERED)
                return false;
            break;
        default: /* unknown, or it restores a state that wasn't remembered */
            return false;
        }
    }
    return true;
}

bool cfi_row_find(const struct cfi_table *table, const struct cfi_fde *fde, uint64_t address,
                  struct cfi_row *row)
{
    struct program program = {table, fde, fde->initial_instructions, fde->start, address};
    uint32_t restored = 0;

    *row = (struct cfi_row){0};
    if (fde->ra_column >= CFI_COLUMN_COUNT || !run(&program, &restored, row))
        return false;
    program.code = fde->instructions;
    if (!run(&program, &restored, row))
        return false;
    /* Reading the CIE again saves keeping a copy of its row. */
    for (program.code = fde->initial_instructions; restored && program.code.left_bytes;) {
        struct instruction next = decode(&program);

        if (next.action == ACTION_SET_COLUMN && next.number < CFI_COLUMN_COUNT &&
            restored >> next.number & 1)
            row->columns[next.number] = next.cell;
    }
    return true;
}
