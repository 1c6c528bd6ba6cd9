/* Loads a file's .eh_frame, which gives unwinding its rules and stripped code its function
 * boundaries. The table doesn't change after loading, and any thread may read it. Addresses are the
 * ELF file's own. */
#ifndef DPROF_SYMBOLS_ELF_EH_FRAME_H
#define DPROF_SYMBOLS_ELF_EH_FRAME_H

#include "cfi/table.h"
#include "symbols/elf/elf_file.h"

/* Leaves the table empty if the file has no usable .eh_frame. */
void eh_frame_load(struct cfi_table *table, const struct elf_file *file);
void eh_frame_free(struct cfi_table *table);

#endif
