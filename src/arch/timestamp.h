/* The clock by which records are ordered. It is the processor's counter where the kernel trusts
 * that to agree across CPUs, and otherwise CLOCK_MONOTONIC. */
#ifndef DPROF_ARCH_TIMESTAMP_H
#define DPROF_ARCH_TIMESTAMP_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "arch/machine.h"

/* Without `is_ordered`, the reading may come before loads that precede it. */
static inline uint64_t timestamp_read(bool uses_counter, bool is_ordered)
{
    struct timespec now;

    if (uses_counter) {
        if (is_ordered)
            arch_order_counter();
        return arch_read_counter();
    }
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
