/* Finds the static functions and variables of a module that share a name. */
#ifndef DPROF_SYMBOLS_NAMES_NAMESAKES_H
#define DPROF_SYMBOLS_NAMES_NAMESAKES_H

#include "symbols/names/symbol_table.h"

/* Leaves a `unit` only to the symbols that need it to be told apart, and numbers the units that
 * have the same name. */
void namesakes_mark(struct symbol_table *table);

#endif
