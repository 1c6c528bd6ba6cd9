/* Lines and inlined calls for a whole file. A compilation unit is decoded when an address first
 * falls in it. One thread uses an index. */
#ifndef DPROF_SYMBOLS_DWARF_INDEX_H
#define DPROF_SYMBOLS_DWARF_INDEX_H

#include "symbols/debuginfo/module_files.h"
#include "symbols/names/source_chain.h"

/* The files must outlive the index. Returns NULL, with a notice, if their DWARF is unusable. */
struct dwarf_index *dwarf_index_open(const struct module_files *files, notice_list *notices);
void dwarf_index_close(struct dwarf_index *index);

/* As dwarf_unit_find. The strings last until the index is closed. */
bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct source_chain *chain,
                      notice_list *notices);

/* The name of the lock at an offset in the variable of that name and address, such as "cache.lock";
 * or NULL. */
const char *dwarf_index_find_lock(struct dwarf_index *index, const char *name, uint64_t address,
                                  uint64_t offset, notice_list *notices);

#endif
