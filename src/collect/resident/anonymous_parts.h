/* Finds how much of each process's anonymous memory is stacks, and how much its allocator keeps
 * free. It takes one process after another. A zeroed one is ready. */
#ifndef DPROF_COLLECT_RESIDENT_ANONYMOUS_PARTS_H
#define DPROF_COLLECT_RESIDENT_ANONYMOUS_PARTS_H

#include "collect/resident/credit.h"
#include "collect/resident/process.h"
#include "heap/free_lists.h"
#include "target/target.h"

struct anonymous_parts {
    struct credit credit;
    uint64_t serial; /* of the process that is being read, or was read last */
    struct free_lists free_lists;
    uint64_t round_start_ns;
    uint64_t last_round_start_ns;
};

/* For each tick. The processes are in the order of their serials. */
void anonymous_parts_advance(struct anonymous_parts *parts, const resident_process_vec *processes,
                             const struct target *target);
void anonymous_parts_free(struct anonymous_parts *parts);

#endif
