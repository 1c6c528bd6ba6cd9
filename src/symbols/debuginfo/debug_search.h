/* Finds the files that hold a module's symbols and DWARF. A file counts only if its build-id or
 * checksum is the expected one, whatever its name. Any thread may search. Each function closes
 * `found` unless it returns true, and adds a notice if it passed over any file. */
#ifndef DPROF_SYMBOLS_DEBUGINFO_DEBUG_SEARCH_H
#define DPROF_SYMBOLS_DEBUGINFO_DEBUG_SEARCH_H

#include "symbols/debuginfo/debug_candidates.h"

/* Looks in the user's places, then in the system's by build-id, and then follows the debug link of
 * the module's own file. Of several matches it takes one with DWARF if it can. `own` may be a
 * closed file that has nothing but a build-id. */
bool debug_search_find(const struct debug_origin *origin, const struct elf_file *own,
                       struct debug_file *found, notice_list *notices);

/* Finds the file into which dwz has moved a part of this one's DWARF. */
bool debug_search_find_supplement(const struct debug_origin *origin, const struct elf_file *dwarf,
                                  struct debug_file *found, notice_list *notices);

/* Checks a single file under dprof's own root. */
bool debug_search_check(const char *module_path, const char *path, const char *build_id,
                        struct debug_file *found, notice_list *notices);

/* An id may come from a snapshot, and becomes part of a path or an address. */
bool debug_search_is_valid_id(const char *build_id);

#endif
