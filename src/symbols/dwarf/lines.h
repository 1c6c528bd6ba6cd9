/* One compilation unit's line table, decoded for look-ups by address. A zeroed table is empty. The
 * thread that uses the object loads it. */
#ifndef DPROF_SYMBOLS_DWARF_LINES_H
#define DPROF_SYMBOLS_DWARF_LINES_H

#include "symbols/dwarf/access.h"
#include "symbols/dwarf/decode/line_program.h"
#include "symbols/names/source_chain.h"

struct dwarf_lines {
    dwarf_path_vec files; /* by the number that lines and calls use */
    line_row_vec rows;
};

/* Reads the files, and the rows if they are wanted. Paths go to `strings`, which outlives the
 * table. Returns false, and leaves it empty, if it is damaged. */
bool dwarf_lines_load(struct dwarf_lines *lines, struct dwarf_object *object, Dwarf_Die unit,
                      struct string_pool *strings, bool wants_rows);
void dwarf_lines_free(struct dwarf_lines *lines);

/* Sets the file and the line, and no function. */
bool dwarf_lines_find(const struct dwarf_lines *lines, uint64_t address,
                      struct source_place *place);
/* Returns "" for an unknown number. */
const char *dwarf_lines_file(const struct dwarf_lines *lines, uint32_t number);

#endif
