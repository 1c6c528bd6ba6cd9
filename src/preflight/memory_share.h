/* How much of a program's limit on memory the hooks may take. */
#ifndef DPROF_PREFLIGHT_MEMORY_SHARE_H
#define DPROF_PREFLIGHT_MEMORY_SHARE_H

#include <stdint.h>

enum {
    MEMORY_SHARE_DIVISOR = 56, /* under 2%, with room for what the allocator rounds off */
    MEMORY_SHARE_LEAST_BYTES =
        (400 << 20) / MEMORY_SHARE_DIVISOR, /* with less than this, they stay out */
    /* What loading the library locks in a process that has called mlockall. */
    MEMORY_SHARE_LOADING_BYTES = 1 << 20,
};

#define MEMORY_SHARE_LEAST_TEXT "400 MiB"

/* Takes the soft limits on address space and on data. */
static inline uint64_t memory_share_of(uint64_t space_bytes, uint64_t data_bytes)
{
    return (space_bytes < data_bytes ? space_bytes : data_bytes) / MEMORY_SHARE_DIVISOR;
}

#endif
