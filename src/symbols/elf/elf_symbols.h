/* Reads function symbols out of an ELF file. */
#ifndef DPROF_SYMBOLS_ELF_ELF_SYMBOLS_H
#define DPROF_SYMBOLS_ELF_ELF_SYMBOLS_H

#include "symbols/elf/elf_file.h"
#include "symbols/names/symbol_table.h"

/* Adds .symtab, or else Go's functions and the exported symbols, even from a file that has no
 * section headers. */
void elf_symbols_add(struct symbol_table *table, const struct elf_file *file);
/* Adds a "name@plt" for each stub. */
void elf_symbols_add_stubs(struct symbol_table *table, const struct elf_file *file);

#endif
