/* Reads the paths of a line table's source files. Debian 12's libdwarf can't be left to it: it
 * crashes on a file that is in the folder after the last. Any thread may call this. */
#ifndef DPROF_SYMBOLS_DWARF_DECODE_LINE_FILES_H
#define DPROF_SYMBOLS_DWARF_DECODE_LINE_FILES_H

#include "base/string_pool.h"
#include "base/vec.h"
#include "symbols/dwarf/decode/line_header.h"

enum {
    DWARF_MAX_FILES = 1 << 16, /* of a unit, and as many folders: five bytes can make a long path */
};

/* What a table's names refer to. Any of it may be missing. */
struct dwarf_name_sources {
    const char *unit_folder;
    struct byte_cursor line_strings;
    struct byte_cursor strings;
    struct byte_cursor supplement_strings;
};

typedef VEC(const char *) dwarf_path_vec;

/* Appends the paths, in the order of the numbers that lines and calls use. `pool` owns them.
 * Returns false if the table is damaged or too large. */
bool dwarf_line_files_read(const struct dwarf_line_header *header,
                           const struct dwarf_name_sources *sources, struct string_pool *pool,
                           dwarf_path_vec *paths);

#endif
