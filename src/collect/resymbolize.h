/* Finds better symbols for a recording's frames, in files that match its modules by build-id. */
#ifndef DPROF_COLLECT_RESYMBOLIZE_H
#define DPROF_COLLECT_RESYMBOLIZE_H

#include "store/tick_writer.h"
#include "symbols/debug_search.h"
#include "symbols/module.h"

struct resymbolizer {
    struct debug_search search;
    struct string_pool build_ids;
    VEC(struct module *) modules; /* by the id of the build-id; NULL where no file matches */
    struct tick_writer ticks;     /* the records that carry what was found */
    size_t matched_modules;
    size_t improved_frames;
    size_t unnamed_frames; /* in files, before any improvement */
};

/* The places must outlive it. */
void resymbolizer_init(struct resymbolizer *resymbolizer, const char *const *places,
                       size_t place_count);
void resymbolizer_free(struct resymbolizer *resymbolizer);

/* Looks up the frames from id `first` on, and appends records for the improved ones to
 * `ticks.out`. Those records form epochs of their own, to be read after a recording or beside it.
 */
void resymbolizer_run(struct resymbolizer *resymbolizer, const struct catalog *catalog,
                      size_t first);

#endif
