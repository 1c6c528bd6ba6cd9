/* The table of functions that Go's runtime unwinds by (.gopclntab, from Go 1.18 on). Go programs
 * have no .eh_frame, and keep this even when stripped. It doesn't change after loading, and any
 * thread may read it. Addresses are the ELF file's own. A zeroed table is empty. */
#ifndef DPROF_SYMBOLS_ELF_GO_TABLE_H
#define DPROF_SYMBOLS_ELF_GO_TABLE_H

#include "abi/unwind_rule.h"
#include "symbols/elf/elf_file.h"

struct go_table {
    uint8_t *bytes;
    size_t size_bytes;
    unsigned word_bytes;
    size_t function_count;
    uint64_t text_address;
    /* Positions in the bytes: */
    uint64_t names_at;
    uint64_t values_at;
    uint64_t functions_at;
    uint64_t flags_at; /* in a function's record */
};

struct go_function {
    uint64_t start;
    uint64_t end;
    const char *name; /* lasts as long as the table */
};

/* Leaves it empty if the file has no usable table. */
void go_table_load(struct go_table *table, const struct elf_file *file);
void go_table_free(struct go_table *table);

struct go_function go_table_function(const struct go_table *table, size_t index);
/* Returns whether the table covers the address. */
bool go_table_find_rule(const struct go_table *table, uint64_t address, struct unwind_rule *rule);

#endif
