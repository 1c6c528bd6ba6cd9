/* Runs the program that a line table is stored as. Debian 12's libdwarf can't be left to it: in
 * DWARF 5 it starts each sequence in file 0, not 1, and so gives some lines the wrong file. It also
 * takes several times the memory. Any thread may call this. */
#ifndef DPROF_SYMBOLS_DWARF_DECODE_LINE_PROGRAM_H
#define DPROF_SYMBOLS_DWARF_DECODE_LINE_PROGRAM_H

#include "base/vec.h"
#include "symbols/dwarf/decode/line_header.h"

struct line_row {
    uint64_t address;
    uint32_t order; /* 0 ends a sequence; otherwise the position in the table, plus one */
    uint32_t file;
    uint32_t line;
};

typedef VEC(struct line_row) line_row_vec;

/* Appends the table's rows, less those of discarded code. Returns false if it is damaged or too
 * large. */
bool dwarf_line_program_run(const struct dwarf_line_header *header, line_row_vec *rows);

#endif
