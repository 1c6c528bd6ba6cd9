/* Tells futexes apart: by process and address, or for one in shared memory, by its place in that.
 * A zeroed structure is ready. */
#ifndef DPROF_SAMPLER_BLOCKED_FUTEXES_H
#define DPROF_SAMPLER_BLOCKED_FUTEXES_H

#include "sampler/core/wait_site.h"

struct futexes {
    VEC(struct known_futex) known;
    struct map numbers;    /* from a process and an address to a place in `known`, from 1 */
    struct map shared;     /* from a place in shared memory to the first address that it had */
    struct map counts;     /* from a stack's hash to how many futexes were first seen there */
    uint64_t next_maps_ns; /* reading a process's mappings before then would cost too much */
};

void futexes_free(struct futexes *futexes);
/* Sets the cause's `address`, `pid` and `variable` from its `argument`. */
void futexes_identify(struct futexes *futexes, const struct thread *thread, uint64_t stack_hash,
                      bool may_be_shared, struct wait_cause *cause);

#endif
