/* The DWARF sections that lines and inlined calls need, read and expanded on demand. libdwarf gets
 * them from here and not from the file: it would also expand sections that dprof never uses, at a
 * third of the speed, and Debian 12's can't expand zstd at all. */
#ifndef DPROF_SYMBOLS_DWARF_SECTIONS_H
#define DPROF_SYMBOLS_DWARF_SECTIONS_H

#include "symbols/elf_file.h"

struct dwarf_section {
    const char *name;
    struct elf_range stored; /* without any compression header */
    uint32_t compression;    /* an ELFCOMPRESS_ value, or 0 */
    uint64_t size_bytes;     /* once expanded */
    uint8_t *bytes;          /* NULL until loaded */
};

struct dwarf_sections {
    const struct elf_file *file;
    uint8_t address_bytes;
    VEC(struct dwarf_section) list; /* the first is empty, as in ELF */
    uint64_t total_bytes;
};

/* The file must outlive the list. */
void dwarf_sections_list(struct dwarf_sections *sections, const struct elf_file *file);
/* Returns NULL if the section is damaged, or the file has changed. */
uint8_t *dwarf_sections_load(struct dwarf_sections *sections, size_t index);
void dwarf_sections_free(struct dwarf_sections *sections);

#endif
