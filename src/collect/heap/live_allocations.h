/* The blocks, mappings, descriptors and unjoined threads of one process. Each change goes to the
 * totals, at the site that made the acquisition. A zeroed one is empty. */
#ifndef DPROF_COLLECT_HEAP_LIVE_ALLOCATIONS_H
#define DPROF_COLLECT_HEAP_LIVE_ALLOCATIONS_H

#include "abi/hook_record.h"
#include "collect/heap/allocation_table.h"
#include "collect/heap/heap_totals.h"

struct live_allocations {
    struct allocation_table
        tables[ACQUIRED_THREAD + 1]; /* by kind; the one for mappings is unused */
    VEC(struct allocation) mappings; /* sorted and disjoint */
};

void live_allocations_free(struct live_allocations *live);

/* It takes the place of whatever had its address. */
void live_allocations_acquire(struct live_allocations *live, struct heap_totals *totals,
                              enum acquired_kind kind, struct allocation allocation);
/* A block that has lived for fewer cycles than `short_life` counts as short-lived. */
void live_allocations_release(struct live_allocations *live, struct heap_totals *totals,
                              const struct hook_record *record, uint64_t short_life);
/* With `is_exit`, the blocks count as left behind. */
void live_allocations_release_all(struct live_allocations *live, struct heap_totals *totals,
                                  bool is_exit);
void live_allocations_copy_sites(struct live_allocations *live, struct catalog_copy *copy);

#endif
