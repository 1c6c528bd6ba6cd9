/* Checks the descriptors and mappings that processes are thought to hold against /proc, and
 * releases those that are gone. A zeroed one is ready. */
#ifndef DPROF_COLLECT_HEAP_ALLOCATION_CHECK_H
#define DPROF_COLLECT_HEAP_ALLOCATION_CHECK_H

#include "collect/feed/hook_feed.h"
#include "collect/heap/live_allocations.h"

struct allocation_check {
    size_t process_index;
    uint64_t cursor;  /* among its descriptors */
    uint64_t next_ns; /* when it goes on */
};

/* For each tick. It takes well under 1% of the time, and so may need many ticks for a round.
 * The consumer's state for each process must start with a struct live_allocations. */
void allocation_check_advance(struct allocation_check *check, const struct consumer *heap,
                              struct heap_totals *totals);

#endif
