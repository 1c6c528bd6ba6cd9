/* Scans one process after another: all of them on request, and any that waits at its exit. Its
 * functions are for the collector's thread, which it keeps only for the pause itself. */
#ifndef DPROF_COLLECT_SCAN_SCANNER_H
#define DPROF_COLLECT_SCAN_SCANNER_H

#include "collect/feed/hook_feed.h"

/* All three must outlive it. It raises the event when it wants scanner_advance to be called. */
struct scanner *scanner_create(struct sampler *sampler, struct recorder *recorder, int wake_fd);
void scanner_destroy(struct scanner *scanner);

/* It is ignored while an earlier request is under way. */
void scanner_request(struct scanner *scanner);
/* To be called at least once a tick. `feed` is NULL unless the hooks are on. */
void scanner_advance(struct scanner *scanner, const struct hook_feed *feed);
bool scanner_is_busy(const struct scanner *scanner);
/* For the end of a recording that was to have a scan: gives notice of the result, or why there is
 * none. */
void scanner_finish(struct scanner *scanner);

/* Adds the open tick's cells. */
void scanner_close_tick(struct scanner *scanner, uint64_t start_ns, uint64_t end_ns);
/* Passes each id of the persistent catalog that it holds to persistent_keep. */
void scanner_keep_ids(struct scanner *scanner, struct catalog_copy *copy);

#endif
