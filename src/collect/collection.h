/* The sources of a recording, and what each of them adds to a tick. It knows nothing of threads or
 * queues. */
#ifndef DPROF_COLLECT_COLLECTION_H
#define DPROF_COLLECT_COLLECTION_H

#include "collect/config.h"
#include "collect/hook_switch.h"
#include "collect/limits/limit_watch.h"
#include "collect/resident/resident.h"
#include "collect/scan/scanner.h"
#include "collect/title.h"

struct collection {
    struct recorder recorder;
    struct sampler *sampler;
    struct hook_switch hooks;
    struct resident *resident;
    struct scanner *scanner;
    struct title title;
    struct limit_watch limits;
    unsigned mark_count;
    uid_t recorded_user;
    uint64_t symbol_patience_ns;

    /* From the start of the recording: */
    uint64_t tick_start_ns;
    uint64_t next_listing_ns;
    uint64_t paused_ns; /* while paused, the time up to which that is recorded */
};

/* For a zeroed one, which must stay at its address, and be freed even after a failure. */
bool collection_init(struct collection *collection, const struct collector_config *config,
                     int wake_fd, struct error *error);
/* Frees all but the scanner, which has to be destroyed first. */
void collection_free(struct collection *collection);

uint64_t collection_elapsed_ns(const struct collection *collection);
void collection_set_paused(struct collection *collection, bool is_paused);
void collection_mark(struct collection *collection);
/* Records the signal that has ended the launched command, if one has. */
void collection_note_fatal_signal(struct collection *collection);
/* Leaves the tick in the recorder's output. */
void collection_close_tick(struct collection *collection, uint64_t end_ns);

#endif
