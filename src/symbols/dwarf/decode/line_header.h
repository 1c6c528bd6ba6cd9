/* The fixed fields of a line table, and where its two parts lie. Any thread may call this. */
#ifndef DPROF_SYMBOLS_DWARF_DECODE_LINE_HEADER_H
#define DPROF_SYMBOLS_DWARF_DECODE_LINE_HEADER_H

#include "abi/byte_cursor.h"

struct dwarf_line_header {
    uint16_t version;
    uint8_t offset_bytes;
    uint8_t instruction_bytes;
    int line_base;
    uint8_t line_range;
    uint8_t first_special_opcode;
    struct byte_cursor operand_counts; /* of the standard opcodes, from 1 */
    struct byte_cursor names;          /* the folders, then the files */
    struct byte_cursor program;
};

/* Returns false if it is damaged, or of an unknown version. */
bool dwarf_line_header_read(struct dwarf_line_header *header, struct byte_cursor table);

#endif
