/* Function symbols by address. A zeroed table is empty. */
#ifndef DPROF_SYMBOLS_SYMBOL_TABLE_H
#define DPROF_SYMBOLS_SYMBOL_TABLE_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/vec.h"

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

/* Copies the name. */
void symbol_table_add(struct symbol_table *table, struct symbol symbol);
/* Sorts the table, and of several names for one address keeps the best known. */
void symbol_table_finish(struct symbol_table *table);
/* The symbol that reaches the address, or NULL. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
void symbol_table_free(struct symbol_table *table);

#endif
