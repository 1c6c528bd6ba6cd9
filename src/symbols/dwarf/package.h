/* A .dwp file: the split units of a whole program, and an index of each one's parts of the
 * sections. Only the parts that are asked for are read. One thread uses a package. */
#ifndef DPROF_SYMBOLS_DWARF_PACKAGE_H
#define DPROF_SYMBOLS_DWARF_PACKAGE_H

#include "symbols/dwarf/sections.h"

/* Gives a unit the sections that its .dwo file had. They refer to the package's, which must outlive
 * them. Returns false, with nothing to free, if the package has no such unit. */
bool dwarf_package_find(struct dwarf_sections *package, uint64_t id, struct dwarf_sections *unit);

#endif
