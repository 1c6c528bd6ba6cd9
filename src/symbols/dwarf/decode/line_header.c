#include "symbols/dwarf/decode/line_header.h"

bool dwarf_line_header_read(struct dwarf_line_header *header, struct byte_cursor table)
{
    uint64_t length = byte_cursor_fixed(&table, sizeof(uint32_t));

    header->offset_bytes = length == UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
    if (length == UINT32_MAX)
        length = byte_cursor_fixed(&table, sizeof(uint64_t));
    table = byte_cursor_take(&table, length);
    header->version = (uint16_t)byte_cursor_fixed(&table, sizeof(uint16_t));
    if (header->version >= 5)
        table = byte_cursor_after(table, 2, 1); /* the sizes of an address and a segment */

    uint64_t header_bytes = byte_cursor_fixed(&table, header->offset_bytes);

    header->program = byte_cursor_after(table, header_bytes, 1);
    if (header->program.has_failed)
        return false;
    table.left_bytes = header_bytes;
    header->instruction_bytes = (uint8_t)byte_cursor_fixed(&table, 1);
    /* Operations per instruction, from version 4, and whether rows start as statements. */
    table = byte_cursor_after(table, header->version >= 4 ? 2 : 1, 1);
    header->line_base = (int)sign_extend(byte_cursor_fixed(&table, 1), 1);
    header->line_range = (uint8_t)byte_cursor_fixed(&table, 1);
    header->first_special_opcode = (uint8_t)byte_cursor_fixed(&table, 1);
    header->operand_counts = table;
    header->names = byte_cursor_after(table, header->first_special_opcode - 1U, 1);
    return !header->names.has_failed && header->line_range && header->version >= 2 &&
           header->version <= 5;
}
