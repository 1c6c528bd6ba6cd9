/* Names for a module's addresses, in two stages: symbol tables, which are quick, and then DWARF,
 * which may not be. Each stage loads what it needs on first use, and adds a notice the first time
 * that something proves unusable. The two may run on different threads, provided that the second
 * starts on a module only after the first has said that DWARF may add to it. */
#ifndef DPROF_SYMBOLS_MODULE_SYMBOLS_H
#define DPROF_SYMBOLS_MODULE_SYMBOLS_H

#include "symbols/debuginfo/module_files.h"
#include "symbols/module.h"
#include "symbols/names/source_chain.h"

typedef VEC(uint64_t) offset_vec;

/* Sets the chain to the function's name, or to no place at all. Returns whether DWARF may add to
 * it. The sources must outlive the look-ups in the module. */
bool module_symbols_find_name(struct module *module, struct debug_sources *sources, uint64_t offset,
                              struct source_chain *chain, notice_list *notices);

/* These two belong to the first stage, which may have started a download. The second waits for its
 * end, and returns the offsets that are worth looking up again; the caller frees them. */
bool module_symbols_is_downloading(const struct module *module);
offset_vec module_symbols_receive(struct module *module, struct debug_sources *sources,
                                  notice_list *notices);

/* Adds lines and inlined calls to a chain from the first stage, and returns whether there were any.
 * If a side file is missing, the quality stays below SOURCE_LINES. */
bool module_symbols_find_lines(struct module *module, uint64_t offset, struct source_chain *chain,
                               notice_list *notices);

#endif
