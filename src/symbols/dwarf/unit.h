/* One compilation unit's line table and inlined calls, decoded for look-ups by address. */
#ifndef DPROF_SYMBOLS_DWARF_UNIT_H
#define DPROF_SYMBOLS_DWARF_UNIT_H

#include "base/string_pool.h"
#include "symbols/dwarf/split.h"
#include "symbols/names/source_chain.h"

/* Strings go to `strings`, which outlives the unit, as `split` does. A unit that can't be read is
 * empty. */
struct dwarf_unit *dwarf_unit_load(struct dwarf_entry entry, struct dwarf_split *split,
                                   struct string_pool *strings, notice_list *notices);
void dwarf_unit_free(struct dwarf_unit *unit);
bool dwarf_unit_is_damaged(const struct dwarf_unit *unit);

/* The variable that starts at the address, or none. */
struct dwarf_entry dwarf_unit_find_variable(const struct dwarf_unit *unit, uint64_t address);
/* Fills in the chain; the outermost place's function may be NULL. Fails if there is no line. The
 * quality is SOURCE_NAME if inlined calls may be missing. */
bool dwarf_unit_find(struct dwarf_unit *unit, uint64_t address, struct source_chain *chain);

#endif
