/* MiniDebugInfo: an xz-compressed ELF file in .gnu_debugdata, whose symbol table has the functions
 * that .dynsym lacks. Any thread may open one. */
#ifndef DPROF_SYMBOLS_ELF_MINI_DEBUG_H
#define DPROF_SYMBOLS_ELF_MINI_DEBUG_H

#include "symbols/elf/elf_file.h"

/* Expands it into memory. The caller closes `mini` if this succeeds. */
bool mini_debug_open(struct elf_file *mini, const struct elf_file *file, struct error *error);

#endif
