/* Units and the attributes of their entries, whichever the version of libdwarf or of DWARF. The
 * thread that uses the object calls these. */
#ifndef DPROF_SYMBOLS_DWARF_ACCESS_H
#define DPROF_SYMBOLS_DWARF_ACCESS_H

#include <dwarf.h>

#include "symbols/dwarf/decode/ranges.h"
#include "symbols/dwarf/object.h"

/* Where an entry is. The object is NULL for none. */
struct dwarf_entry {
    struct dwarf_object *object;
    Dwarf_Off offset;
};

/* The caller frees each of these with dwarf_dealloc_die. They are NULL if there is none. */
Dwarf_Die dwarf_access_open(struct dwarf_entry entry);
Dwarf_Die dwarf_access_next_unit(struct dwarf_object *object);

/* Where an entry is in its object, or 0. */
Dwarf_Off dwarf_access_offset(Dwarf_Die die);

/* The id that a skeleton shares with its split unit, or 0. */
uint64_t dwarf_access_split_id(Dwarf_Die unit);
struct dwarf_tables dwarf_access_tables(struct dwarf_object *object, Dwarf_Die unit);
/* From a skeleton's tables, those of its split unit. */
struct dwarf_tables dwarf_access_split_tables(struct dwarf_tables tables, Dwarf_Die skeleton,
                                              struct dwarf_object *split);

/* Replaces `ranges` with the code that an entry covers, less any that the linker discarded. */
void dwarf_access_ranges(const struct dwarf_tables *tables, Dwarf_Die die, pc_range_vec *ranges);

/* The address of a variable that has a fixed one, or 0. */
uint64_t dwarf_access_fixed_address(const struct dwarf_tables *tables, Dwarf_Die variable);

/* These give 0, NULL or none for an attribute that is absent, or that lies in a missing file. */
bool dwarf_access_flag(Dwarf_Die die, Dwarf_Half name);
uint64_t dwarf_access_number(Dwarf_Die die, Dwarf_Half name);
const char *dwarf_access_string(struct dwarf_object *object, Dwarf_Die die, Dwarf_Half name);
struct dwarf_entry dwarf_access_reference(struct dwarf_object *object, Dwarf_Die die,
                                          Dwarf_Half name);

#endif
