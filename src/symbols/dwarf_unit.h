/* One compilation unit's line table and inlined calls, decoded for look-ups by address. */
#ifndef DPROF_SYMBOLS_DWARF_UNIT_H
#define DPROF_SYMBOLS_DWARF_UNIT_H

#include "base/string_pool.h"
#include "symbols/dwarf_access.h"
#include "symbols/source_chain.h"

/* Strings go to `strings`, which outlives the unit. A unit that can't be read is empty. */
struct dwarf_unit *dwarf_unit_load(Dwarf_Debug debug, Dwarf_Off die_offset,
                                   struct string_pool *strings);
void dwarf_unit_free(struct dwarf_unit *unit);

/* Fills in the places; the outermost one's function may be NULL. Fails if there is no line. */
bool dwarf_unit_find(struct dwarf_unit *unit, uint64_t address, struct source_chain *chain);

#endif
