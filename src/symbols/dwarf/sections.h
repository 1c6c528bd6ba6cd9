/* The DWARF sections that lines and inlined calls need, read and expanded on demand. libdwarf gets
 * them from here and not from the file: it would also expand sections that dprof never uses, at a
 * third of the speed, and Debian 12's can't expand zstd at all. */
#ifndef DPROF_SYMBOLS_DWARF_SECTIONS_H
#define DPROF_SYMBOLS_DWARF_SECTIONS_H

#include "abi/byte_cursor.h"
#include "symbols/elf/elf_file.h"

enum {
    DWARF_MAX_BYTES = 1 << 30, /* libdwarf needs whole sections in memory */
};

struct dwarf_section {
    const char *name;
    struct elf_range stored; /* without any compression header */
    uint32_t compression;    /* an ELFCOMPRESS_ value, or 0 */
    uint64_t size_bytes;     /* once expanded */
    uint8_t *bytes;          /* NULL until loaded */
    bool is_borrowed;        /* `bytes` belongs to another list */
};

struct dwarf_sections {
    const struct elf_file *file; /* may be NULL if every section is loaded */
    uint8_t address_bytes;
    VEC(struct dwarf_section) list; /* the first is empty, as in ELF */
    uint64_t total_bytes;
};

enum dwarf_file_kind {
    DWARF_FILE_MAIN,
    DWARF_FILE_SPLIT, /* a .dwo or .dwp file */
};

/* The file must outlive the list. */
void dwarf_sections_list(struct dwarf_sections *sections, const struct elf_file *file,
                         enum dwarf_file_kind kind);

/* Starts a list of parts of another's sections. A part that isn't there is left out. */
void dwarf_sections_start(struct dwarf_sections *sections, const struct elf_file *file,
                          uint8_t address_bytes);
void dwarf_sections_add_part(struct dwarf_sections *sections, struct dwarf_sections *whole,
                             const char *name, uint64_t offset, uint64_t size_bytes);
/* The memory that the list takes when all is loaded, less what it borrows. */
uint64_t dwarf_sections_own_bytes(const struct dwarf_sections *sections);

/* Returns NULL if the section is damaged, or too large for the limit or for memory, or the file has
 * changed. */
uint8_t *dwarf_sections_load(struct dwarf_sections *sections, size_t index);
/* The same by name. The cursor is at its end if there are no bytes. */
struct byte_cursor dwarf_sections_read(struct dwarf_sections *sections, const char *name);
/* Loads all, after which the file may be closed. Returns false if any is damaged. */
bool dwarf_sections_detach(struct dwarf_sections *sections);
void dwarf_sections_free(struct dwarf_sections *sections);

#endif
