/* An open ELF file, and the few facts about it that everything else starts from.
 *
 * Files are read, never mapped: one that shrinks under dprof must not raise SIGBUS. Once open, the
 * structure doesn't change, and any thread may read it. */
#ifndef DPROF_SYMBOLS_ELF_ELF_FILE_H
#define DPROF_SYMBOLS_ELF_ELF_FILE_H

#include <gelf.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/vec.h"

enum {
    ELF_BUILD_ID_CHARS = 2 * 64 + 1,
};

/* Bytes of the file that have an address. Empty if `size_bytes` is 0. */
struct elf_range {
    uint64_t address;
    uint64_t offset;
    uint64_t size_bytes;
};

struct elf_file {
    int fd; /* -1 if the file isn't open */
    struct stat status;
    char build_id[ELF_BUILD_ID_CHARS]; /* hexadecimal, or empty; for a supplement, its checksum */
    char *debug_link;                  /* the name in .gnu_debuglink, or NULL */
    uint32_t debug_link_crc;
    char *supplement_path; /* of the file into which dwz has moved some DWARF, or NULL */
    char supplement_id[ELF_BUILD_ID_CHARS];
    bool is_native; /* 64-bit, for this processor */
    bool is_compat; /* 32-bit, for this processor */
    uint64_t entry_address;
    VEC(GElf_Phdr) segments;
    VEC(struct elf_range) plts;
    struct elf_range eh_frame;
    struct elf_range eh_frame_header;
    struct elf_range text;
    struct elf_range relocations; /* the dynamic ones, if they have addends */
    struct elf_range relocated;   /* .data.rel.ro */
    struct elf_range go_table;    /* .gopclntab */
    struct elf_range go_module;
    struct elf_range mini_debug; /* .gnu_debugdata */
    struct elf_range hook_stub;  /* in dprof's own library, as in abi/stub_call.h */
    uint64_t symbol_bytes;       /* of the symbol tables and their names */
    bool has_symtab;
    bool has_dwarf;
    bool is_go;
    bool may_be_folded; /* its linker is one that can fold identical functions into one */
    bool is_package;    /* of split DWARF */
    bool is_damaged;    /* some sections, or their headers, aren't in the file */
};

/* libelf and libdwarf report a want of memory as they do a damaged file. Only errno tells the two
 * apart, so it is cleared before their work, and compared with ENOMEM afterwards. */
#define OUT_OF_MEMORY_CAUSE "dprof ran out of memory; raise its `ulimit -v` or -d"

#define ELF_FILE_CLOSED ((struct elf_file){.fd = -1})

/* Takes the descriptor, and closes it on failure. */
bool elf_file_open(struct elf_file *file, int fd, struct error *error);
void elf_file_close(struct elf_file *file);

/* Whether the file was written to since it was opened. */
bool elf_file_has_changed(const struct elf_file *file);
/* A libelf handle for one thread, to be ended with elf_end; NULL if the file has changed. */
Elf *elf_file_begin(const struct elf_file *file);

/* From an address to the end of its segment in the file. */
struct elf_range elf_file_range_at(const struct elf_file *file, uint64_t address);
/* Returns the bytes, which the caller frees, or NULL if they aren't all in the file, or there is no
 * memory for them. */
void *elf_file_read(const struct elf_file *file, struct elf_range range);
/* The address that an executable mapping of the page at `offset` gives to that page. Outside every
 * segment, as in a closed file, it is the offset itself. */
uint64_t elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t size_bytes);

#endif
