/* The blocks, mappings, descriptors and unjoined threads of one process. Each change goes to the
 * ledger, at the site that made the acquisition. A zeroed one is empty. */
#ifndef DPROF_COLLECT_HEAP_HOLDINGS_H
#define DPROF_COLLECT_HEAP_HOLDINGS_H

#include "abi/hook_record.h"
#include "collect/feed/hook_ledger.h"
#include "collect/heap/holding_table.h"

struct holdings {
    struct holding_table tables[HOLDING_THREAD + 1]; /* by kind; the one for mappings is unused */
    VEC(struct holding) mappings;                    /* sorted and disjoint */
};

void holdings_free(struct holdings *holdings);

/* It takes the place of whatever had its address. */
void holdings_acquire(struct holdings *holdings, struct hook_ledger *ledger, enum holding_kind kind,
                      struct holding holding);
/* A block that has lived for fewer cycles than `short_life` counts as short-lived. */
void holdings_release(struct holdings *holdings, struct hook_ledger *ledger,
                      const struct hook_record *record, uint64_t short_life);
/* With `is_exit`, the blocks count as left behind. */
void holdings_release_all(struct holdings *holdings, struct hook_ledger *ledger, bool is_exit);
void holdings_copy_sites(struct holdings *holdings, struct catalog_copy *copy);

#endif
