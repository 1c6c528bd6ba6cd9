/* Functions and variables by address. A zeroed table is empty. */
#ifndef DPROF_SYMBOLS_NAMES_SYMBOL_TABLE_H
#define DPROF_SYMBOLS_NAMES_SYMBOL_TABLE_H

#include <stdbool.h>

#include "base/arena.h"
#include "base/vec.h"

enum {
    SYMBOL_MAX_NAME_BYTES = 64 * 1024, /* a longer one has lost its end */
    SYMBOL_TABLE_MAX_BYTES = 512 << 20,
    SYMBOL_MAX_UNITS = (1 << 24) - 1,
};

struct symbol {
    uint64_t address;
    const char *name;    /* as the linker has it */
    uint32_t size_bytes; /* without `has_size`, how far it can reach at most */
    uint32_t unit : 24;  /* in `units`, for one that only its own source file can see; else 0 */
    bool has_size : 1;
    bool is_local : 1;
    bool is_weak : 1;
    bool is_label : 1; /* it has no type either */
    bool is_variable : 1;
};

typedef VEC(struct symbol) symbol_vec;

struct symbol_table {
    symbol_vec symbols;
    bool keeps_aliases;
    symbol_vec aliases;      /* the other names of functions, by address */
    VEC(const char *) units; /* the name of unit N is at N - 1 */
    struct arena names;
};

/* In a damaged file names overlap, so their copies can be far larger than the file. */
static inline bool symbol_table_is_full(const struct symbol_table *table)
{
    return table->names.total_bytes > SYMBOL_TABLE_MAX_BYTES;
}

/* Copies the name. */
void symbol_table_add(struct symbol_table *table, struct symbol symbol);
/* Copies the name of a source file. Returns its number, or 0 if there is no room. */
uint32_t symbol_table_add_unit(struct symbol_table *table, const char *name);
/* Sorts the table, and of several names for one address keeps the best known. */
void symbol_table_finish(struct symbol_table *table);
/* The symbol that reaches the address, or NULL. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);
void symbol_table_free(struct symbol_table *table);

#endif
