/* Functions and variables by address. A zeroed table is empty. */
#ifndef DPROF_SYMBOLS_SYMBOL_TABLE_H
#define DPROF_SYMBOLS_SYMBOL_TABLE_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/vec.h"

enum {
    SYMBOL_MAX_NAME_BYTES = 64 * 1024, /* a longer one has lost its end */
    SYMBOL_TABLE_MAX_BYTES = 512 << 20,
};

struct symbol {
    uint64_t address;
    const char *name;    /* as the linker has it */
    uint32_t size_bytes; /* without `has_size`, how far it can reach at most */
    bool has_size;
    bool is_local;
};

struct symbol_table {
    VEC(struct symbol) symbols;
    struct arena names;
};

/* In a damaged file names overlap, so their copies can be far larger than the file. */
static inline bool symbol_table_is_full(const struct symbol_table *table)
{
    return table->names.total_bytes > SYMBOL_TABLE_MAX_BYTES;
}

/* Copies the name. */
void symbol_table_add(struct symbol_table *table, struct symbol symbol);
/* Sorts the table, and of several names for one address keeps the best known. */
void symbol_table_finish(struct symbol_table *table);
/* The symbol that reaches the address, or NULL. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
void symbol_table_free(struct symbol_table *table);

#endif
