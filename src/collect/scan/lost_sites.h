/* Charges the unreachable blocks of scans to the sites that allocated them. A process's latest scan
 * replaces its earlier ones. A zeroed structure is empty. */
#ifndef DPROF_COLLECT_SCAN_LOST_SITES_H
#define DPROF_COLLECT_SCAN_LOST_SITES_H

#include "collect/heap/allocation_table.h"
#include "collect/record/recorder.h"
#include "collect/scan/job.h"

#include "collect/feed/totals.h"

struct lost_sites {
    VEC(struct lost_site) written;
    struct totals totals;
};

struct lost_amount {
    int64_t bytes;
    int64_t count;
};

/* `blocks` is NULL without hooks. `thread` is one of the process's, in the persistent catalog, for
 * the blocks that have no record. Returns what it has charged. */
struct lost_amount lost_sites_charge(struct lost_sites *sites, struct recorder *recorder,
                                     const struct job *job, const struct allocation_table *blocks,
                                     uint32_t thread);
/* Adds the open tick's cells. */
void lost_sites_flush(struct lost_sites *sites, struct recorder *recorder, uint64_t start_ns,
                      uint64_t end_ns);
void lost_sites_keep_ids(struct lost_sites *sites, struct catalog_copy *copy);
void lost_sites_free(struct lost_sites *sites);

#endif
