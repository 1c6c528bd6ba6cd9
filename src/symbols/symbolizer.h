/* Names frames in the background, so that neither sampling nor the screen waits for a large file.
 * One thread reads symbol tables and passes its work on to a second, which reads DWARF; a frame can
 * therefore be answered twice, the better answer last, and again when a download brings a
 * debug file. One thread calls these functions, and frees the modules. */
#ifndef DPROF_SYMBOLS_SYMBOLIZER_H
#define DPROF_SYMBOLS_SYMBOLIZER_H

#include "symbols/module_symbols.h"

struct symbol_receiver {
    void (*symbol)(void *context, struct code_frame frame, const struct source_chain *chain);
    void (*notice)(void *context, const char *notice);
    void *context;
};

/* The places, as for debug_places, must outlive it. Returns NULL if it gets no threads. */
struct symbolizer *symbolizer_create(const char *const *places, size_t place_count);
/* Drops the work that is left, and waits for the look-ups in progress. */
void symbolizer_destroy(struct symbolizer *symbolizer);

/* The module must live until symbolizer_collect has reported that nothing is outstanding. */
void symbolizer_request(struct symbolizer *symbolizer, struct code_frame frame);

/* Starts on the new requests, waits until all are answered or the deadline passes, and hands over
 * the answers so far. Returns whether nothing is outstanding. A download counts as outstanding only
 * at first, so that a slow server holds nothing up; freeing its module cancels it. */
bool symbolizer_collect(struct symbolizer *symbolizer, uint64_t deadline_ns,
                        const struct symbol_receiver *receiver);

#endif
