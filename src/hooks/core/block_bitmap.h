/* One bit for each address at which a recorded block starts, so that `free` knows at once whether
 * it has anything to report. Pages of bits become resident only where there are such blocks. In
 * front of the bits, a table of counts by part of the address answers most calls in one load. */
#ifndef DPROF_HOOKS_CORE_BLOCK_BITMAP_H
#define DPROF_HOOKS_CORE_BLOCK_BITMAP_H

#include "abi/pool.h"

enum {
    MARKS_GRAIN_BITS = 3,
    MARKS_BYTE_BITS = MARKS_GRAIN_BITS + 3,
};

struct marks {
    uint8_t *counts; /* one that has reached its limit stays there */
    size_t mask;     /* for an index into those; 0 while there is no table */
};

extern struct marks marks __attribute__((visibility("hidden")));

/* Until then, nothing is marked. */
bool marks_start(void);
void marks_reset(void);
/* For when their memory is about to be unmapped. */
void marks_stop(void);
/* Fails if there is no memory for the bit. */
bool marks_set(const void *block);
/* The block must be marked. */
void marks_clear(const void *block);
bool marks_has(const void *block);

/* Makes marks_may_have true for every address in the range, or with a change of -1 undoes that. */
void marks_watch(uintptr_t first, uintptr_t last, int change);

static inline bool marks_may_have(const void *block)
{
    size_t index = (uintptr_t)block >> MARKS_BYTE_BITS & SHARED_ACQUIRE(marks.mask);

    return SHARED_LOAD(marks.counts)[index] != 0;
}

#endif
