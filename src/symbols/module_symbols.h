/* Names for a module's addresses, in two stages: symbol tables, which are quick, and then DWARF,
 * which may not be. Each stage loads what it needs on first use. The two may run on different
 * threads, provided that the second starts on a module only after the first has returned for it. */
#ifndef DPROF_SYMBOLS_MODULE_SYMBOLS_H
#define DPROF_SYMBOLS_MODULE_SYMBOLS_H

#include "symbols/debug_search.h"
#include "symbols/module.h"
#include "symbols/source_chain.h"

/* Sets the chain to the function's name, or to no place at all. Returns whether DWARF may add to
 * it. With a NULL search, only the module's own file is used. */
bool module_symbols_find_name(struct module *module, struct debug_search *search, uint64_t offset,
                              struct source_chain *chain);

/* Adds lines and inlined calls to such a chain, and returns whether there were any. The first time
 * that the module's DWARF proves unusable, `notice` says why; otherwise it is emptied. */
bool module_symbols_find_lines(struct module *module, uint64_t offset, struct source_chain *chain,
                               struct error *notice);

void module_symbols_free(struct module *module);

#endif
