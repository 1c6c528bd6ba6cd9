#include "symbols/dwarf/decode/line_program.h"

#include <dwarf.h>

#include "symbols/dwarf/decode/ranges.h"

enum {
    MAX_ROWS = 1 << 24, /* a byte of the program can make a row */
    LAST_OPCODE = 255,
};

struct line_machine {
    const struct dwarf_line_header *header;
    struct byte_cursor program;
    struct line_row state;
    bool is_in_sequence;
    bool is_discarded;
    line_row_vec *rows;
};

static const struct line_row first_state = {.file = 1, .line = 1};

static void add_row(struct line_machine *machine, bool ends_sequence)
{
    line_row_vec *rows = machine->rows;
    struct line_row row = machine->state;

    if (!machine->is_in_sequence)
        machine->is_discarded = dwarf_ranges_is_discarded(row.address);
    if (!machine->is_discarded) {
        /* Of a sequence's rows for one address, the last one describes the instruction. */
        if (machine->is_in_sequence && vec_last(rows).address == row.address)
            rows->count--;
        row.order = ends_sequence ? 0 : (uint32_t)rows->count + 1;
        vec_push(rows, row);
    }
    machine->is_in_sequence = !ends_sequence;
}

static void advance(struct line_machine *machine, uint64_t instructions)
{
    machine->state.address += instructions * machine->header->instruction_bytes;
}

static void run_special(struct line_machine *machine, unsigned opcode)
{
    unsigned step = opcode - machine->header->first_special_opcode;

    advance(machine, step / machine->header->line_range);
    machine->state.line +=
        (uint32_t)machine->header->line_base + step % machine->header->line_range;
    add_row(machine, false);
}

static void run_extended(struct line_machine *machine)
{
    struct byte_cursor body = byte_cursor_block(&machine->program);
    uint64_t opcode = byte_cursor_fixed(&body, 1);

    if (opcode == DW_LNE_set_address) {
        machine->state.address = byte_cursor_fixed(&body, body.left_bytes);
        /* The code that follows an address which the linker has cleared would seem to be at 0. */
        if (!machine->is_in_sequence && dwarf_ranges_is_discarded(machine->state.address))
            machine->is_in_sequence = machine->is_discarded = true;
    } else if (opcode == DW_LNE_end_sequence) {
        add_row(machine, true);
        machine->state = first_state;
    }
}

static void skip_operands(struct line_machine *machine, unsigned opcode)
{
    struct byte_cursor count = byte_cursor_after(machine->header->operand_counts, opcode - 1, 1);

    for (uint64_t left = byte_cursor_fixed(&count, 1); left; left--)
        byte_cursor_leb128(&machine->program);
}

static void run_standard(struct line_machine *machine, unsigned opcode)
{
    struct byte_cursor *program = &machine->program;

    switch (opcode) {
    case DW_LNS_copy:
        add_row(machine, false);
        break;
    case DW_LNS_advance_pc:
        advance(machine, byte_cursor_leb128(program));
        break;
    case DW_LNS_advance_line:
        machine->state.line += (uint32_t)byte_cursor_signed_leb128(program);
        break;
    case DW_LNS_set_file:
        machine->state.file = (uint32_t)byte_cursor_leb128(program);
        break;
    case DW_LNS_const_add_pc:
        advance(machine, (LAST_OPCODE - machine->header->first_special_opcode) /
                             machine->header->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        machine->state.address += byte_cursor_fixed(program, sizeof(uint16_t));
        break;
    default:
        skip_operands(machine, opcode);
    }
}

bool dwarf_line_program_run(const struct dwarf_line_header *header, line_row_vec *rows)
{
    struct line_machine machine = {
        .header = header, .program = header->program, .state = first_state, .rows = rows};

    while (machine.program.left_bytes && rows->count < MAX_ROWS) {
        unsigned opcode = (unsigned)byte_cursor_fixed(&machine.program, 1);

        if (!opcode)
            run_extended(&machine);
        else if (opcode >= header->first_special_opcode)
            run_special(&machine, opcode);
        else
            run_standard(&machine, opcode);
    }
    return !machine.program.has_failed && !machine.program.left_bytes && !machine.is_in_sequence;
}
