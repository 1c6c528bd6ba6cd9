/* Finds the part of a variable that a lock is, by the variable's type. The thread that uses the
 * object calls this. */
#ifndef DPROF_SYMBOLS_DWARF_MEMBER_H
#define DPROF_SYMBOLS_DWARF_MEMBER_H

#include "symbols/dwarf/access.h"

/* Returns the path to the lock at that offset, such as ".shards[3].lock", or "" if the variable is
 * the lock. The caller frees it. Returns NULL if the types don't lead there. */
char *dwarf_member_path(struct dwarf_entry variable, uint64_t offset);

#endif
