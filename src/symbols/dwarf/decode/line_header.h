/* Reads a line table's header: its fixed fields, and the paths of its source files. Debian 12's
 * libdwarf can't be left to it: it crashes on a file that is in the folder after the last. Any
 * thread may call these. */
#ifndef DPROF_SYMBOLS_DWARF_DECODE_LINE_HEADER_H
#define DPROF_SYMBOLS_DWARF_DECODE_LINE_HEADER_H

#include "abi/byte_cursor.h"
#include "base/string_pool.h"

enum {
    DWARF_MAX_FILES = 1 << 16, /* of a unit, and as many folders: five bytes can make a long path */
};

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

/* What a table's names refer to. Any of it may be missing. */
struct dwarf_name_sources {
    const char *unit_folder;
    struct byte_cursor line_strings;
    struct byte_cursor strings;
    struct byte_cursor supplement_strings;
};

typedef VEC(const char *) dwarf_path_vec;

/* Reads the fixed fields. Returns false if they are damaged, or of an unknown version. */
bool dwarf_line_header_read(struct dwarf_line_header *header, struct byte_cursor table);
/* Appends the paths, in the order of the numbers that lines and calls use. `pool` owns them.
 * Returns false if the table is damaged or too large. */
bool dwarf_line_header_read_files(const struct dwarf_line_header *header,
                                  const struct dwarf_name_sources *sources,
                                  struct string_pool *pool, dwarf_path_vec *paths);

#endif
