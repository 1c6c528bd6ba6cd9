/* Attributes of debugging entries, whichever the version of libdwarf or of DWARF. */
#ifndef DPROF_SYMBOLS_DWARF_ACCESS_H
#define DPROF_SYMBOLS_DWARF_ACCESS_H

#include <dwarf.h>
#include <libdwarf.h>
#include <stdbool.h>

#include "base/vec.h"

struct address_range {
    uint64_t start;
    uint64_t end;
};

typedef VEC(struct address_range) address_range_vec;

/* Replaces `ranges` with the code that an entry covers, less any that the linker discarded.
 * `unit_base` is the unit's DW_AT_low_pc. */
void dwarf_access_ranges(Dwarf_Debug debug, Dwarf_Die die, uint64_t unit_base,
                         address_range_vec *ranges);

/* These give 0 or NULL for an attribute that is absent, or that lies in another file. */
uint64_t dwarf_access_number(Dwarf_Die die, Dwarf_Half name);
const char *dwarf_access_string(Dwarf_Die die, Dwarf_Half name);
Dwarf_Off dwarf_access_reference(Dwarf_Die die, Dwarf_Half name);

/* Linkers move the debug information of discarded code to one of these addresses. */
static inline bool dwarf_access_is_discarded(uint64_t address)
{
    return address <= 1 || address >= UINT64_MAX - 1;
}

#endif
