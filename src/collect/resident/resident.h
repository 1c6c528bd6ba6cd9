/* Records the resident memory of the target's processes, as balances.
 *
 * A process's RSS is divided among the stacks whose page faults made it resident, and markers for
 * the rest. Where there are several processes, one more balance takes off what they share, so that
 * the sum over all is their PSS. */
#ifndef DPROF_COLLECT_RESIDENT_RESIDENT_H
#define DPROF_COLLECT_RESIDENT_RESIDENT_H

#include "collect/feed/hook_feed.h"

/* Both must outlive it. */
struct resident *resident_create(struct sampler *sampler, struct recorder *recorder);
void resident_destroy(struct resident *resident);

void resident_note_exec(struct resident *resident, const struct process *process);
/* Adds the open tick's cells. `feed` is NULL unless the hooks are on. */
void resident_close_tick(struct resident *resident, const struct hook_feed *feed, uint64_t start_ns,
                         uint64_t end_ns);
/* Passes each id of the persistent catalog that it holds to persistent_keep. */
void resident_keep_ids(struct resident *resident, struct catalog_copy *copy);

#endif
