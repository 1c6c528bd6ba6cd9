/* From the symbols folder's modules and answers to a catalog's definitions. */
#ifndef DPROF_COLLECT_RECORD_SYMBOL_RECORDS_H
#define DPROF_COLLECT_RECORD_SYMBOL_RECORDS_H

#include "store/snapshot/tick_writer.h"
#include "symbols/module.h"
#include "symbols/names/source_chain.h"

/* The stack that extends `parent` by a marker such as "[unknown]". */
uint32_t symbol_records_marker(struct catalog *catalog, uint32_t parent, const char *marker);
uint32_t symbol_records_module(struct catalog *catalog, const struct module *module);
uint32_t symbol_records_location(struct catalog *catalog, const struct source_chain *chain);
uint32_t symbol_records_frame(struct tick_writer *ticks, struct code_frame frame);
void symbol_records_set(struct tick_writer *ticks, uint32_t frame,
                        const struct source_chain *chain);
enum symbol_rank symbol_records_rank(const struct source_chain *chain);

#endif
