/* Lines and inlined calls for a whole file. A compilation unit is decoded when an address first
 * falls in it. One thread uses an index. */
#ifndef DPROF_SYMBOLS_DWARF_INDEX_H
#define DPROF_SYMBOLS_DWARF_INDEX_H

#include "symbols/elf_file.h"
#include "symbols/source_chain.h"

/* The file must outlive the index. */
struct dwarf_index *dwarf_index_open(const struct elf_file *file, struct error *error);
void dwarf_index_close(struct dwarf_index *index);

/* As dwarf_unit_find. The strings last until the index is closed. */
bool dwarf_index_find(struct dwarf_index *index, uint64_t address, struct source_chain *chain);

#endif
