/* What a function's entry says of it: its name, and what tells it from others of that name. The
 * thread that uses the object calls these. */
#ifndef DPROF_SYMBOLS_DWARF_FUNCTION_H
#define DPROF_SYMBOLS_DWARF_FUNCTION_H

#include "symbols/dwarf/lines.h"

struct dwarf_function {
    const char *name;       /* "" if it has none */
    const char *defined_in; /* as in a source_place */
    bool is_global;
};

struct foreign_files {
    struct dwarf_entry unit;
    struct dwarf_lines lines;
};

/* For the functions of one unit. It owns neither of the first two. */
struct dwarf_namer {
    struct string_pool *strings;
    const struct dwarf_lines *lines;
    struct dwarf_entry unit;
    bool has_static_functions;
    VEC(struct foreign_files) others; /* of the units that its entries refer to */
};

void dwarf_namer_set_unit(struct dwarf_namer *namer, struct dwarf_object *object, Dwarf_Die unit);
void dwarf_namer_free(struct dwarf_namer *namer);

struct dwarf_function dwarf_function_describe(struct dwarf_namer *namer, struct dwarf_entry entry);

#endif
