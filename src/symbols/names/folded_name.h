/* Names code that a linker may have folded several identical functions into. */
#ifndef DPROF_SYMBOLS_NAMES_FOLDED_NAME_H
#define DPROF_SYMBOLS_NAMES_FOLDED_NAME_H

#include "symbols/names/symbol_table.h"

/* The symbol's readable name, or "first [or second]" if the table has other functions at its
 * address that are no mere aliases. The caller frees it. */
char *folded_name(const struct symbol_table *table, const struct symbol *symbol);

#endif
