/* The clock by which records are ordered. It is the processor's counter where the kernel trusts
 * that to agree across CPUs, and otherwise CLOCK_MONOTONIC. */
#ifndef DPROF_ARCH_TIMESTAMP_H
#define DPROF_ARCH_TIMESTAMP_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#define TIMESTAMP_CLOCK_SOURCE "tsc"

/* Keeps later loads from passing a reading, or a reading from passing earlier loads. */
static inline void timestamp_order_loads(void)
{
    __asm__ volatile("lfence" ::: "memory");
}

/* Without `is_ordered`, the reading may come before loads that precede it. */
static inline uint64_t timestamp_read(bool uses_counter, bool is_ordered)
{
    struct timespec now;

    if (uses_counter) {
        if (is_ordered)
            timestamp_order_loads();
        return __builtin_ia32_rdtsc();
    }
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
