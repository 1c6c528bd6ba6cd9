/* Finds better symbols for a recording's frames, in files that match its modules by build-id. */
#ifndef DPROF_COLLECT_RESYMBOLIZE_H
#define DPROF_COLLECT_RESYMBOLIZE_H

#include "store/snapshot/tick_writer.h"
#include "symbols/debuginfo/module_files.h"

struct resymbolizer {
    struct debug_sources sources;
    struct string_pool build_ids;
    VEC(struct known_module) modules; /* by the id of the build-id */
    struct tick_writer ticks;         /* the records that carry what was found */
    size_t improved_modules;
    size_t improved_frames;
    size_t unnamed_frames; /* in files, before any improvement */
};

/* The places must outlive it. */
void resymbolizer_init(struct resymbolizer *resymbolizer, const char *const *places,
                       size_t place_count);
/* Lets it ask debuginfod too, if DEBUGINFOD_URLS is set. A run then waits for its downloads. */
void resymbolizer_allow_downloads(struct resymbolizer *resymbolizer);
void resymbolizer_free(struct resymbolizer *resymbolizer);

/* Looks up the frames from id `first` on, and appends records for the improved ones to
 * `ticks.out`. Those records form epochs of their own, to be read after a recording or beside it.
 */
void resymbolizer_run(struct resymbolizer *resymbolizer, const struct catalog *catalog,
                      size_t first);

#endif
