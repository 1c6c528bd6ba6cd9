/* Definitions that must outlast an epoch: the threads and stacks of what is still held. They are
 * kept in a catalog of their own, and copied to the writer's as cells need them.
 *
 * A site is a series of this catalog without its metric: a thread and a stack, and perhaps an
 * object. */
#ifndef DPROF_COLLECT_RECORD_PERSISTENT_H
#define DPROF_COLLECT_RECORD_PERSISTENT_H

#include "store/catalog_copy.h"
#include "store/snapshot/tick_writer.h"
#include "symbols/module.h"
#include "symbols/names/source_chain.h"

struct persistent {
    struct catalog catalog;
    struct catalog_copy copy; /* to the writer's catalog */
    struct catalog_copy back; /* from that */
    uint32_t epoch;           /* the writer's, for both */
    size_t renewal_bytes;     /* the size at which it is next renewed */
};

void persistent_init(struct persistent *persistent);
void persistent_free(struct persistent *persistent);

uint32_t persistent_site(struct persistent *persistent, uint32_t thread, uint32_t stack);
uint32_t persistent_object_site(struct persistent *persistent, uint32_t thread, uint32_t stack,
                                uint32_t object);
/* Gives a site, unless it is 0, to another thread. */
void persistent_move_site(struct persistent *persistent, uint32_t *site, uint32_t thread);
uint32_t persistent_object(struct persistent *persistent, const char *kind, const char *name,
                           uint64_t address);
/* The site, by the writer's ids. */
struct series_def persistent_export(struct persistent *persistent, struct tick_writer *ticks,
                                    uint32_t site);
/* The site of a series that has the writer's ids. */
uint32_t persistent_import(struct persistent *persistent, struct tick_writer *ticks,
                           struct series_def series);

/* Both leave alone what isn't defined here. */
void persistent_set_symbol(struct persistent *persistent, struct code_frame frame,
                           const struct source_chain *chain);
void persistent_name_thread(struct persistent *persistent, const struct thread_def *thread,
                            const char *name);

/* Once the catalog has grown enough, starts a new one. `keep` must copy every id that is in use. */
void persistent_renew(struct persistent *persistent,
                      void (*keep)(void *context, struct catalog_copy *copy), void *context);

/* For `keep`: replaces an id by the one that its entry has in the new catalog. */
static inline void persistent_keep(struct catalog_copy *copy, enum table_id table, uint32_t *id)
{
    *id = catalog_copy_entry(copy, table, *id);
}

#endif
