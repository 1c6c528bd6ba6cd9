/* The sampled-block bitmap: a bit for each address at which a recorded block starts, so that `free`
 * knows at once whether it has anything to report. Pages of bits become resident only where there
 * are such blocks. In front of the bits, a table of counts by part of the address answers most
 * calls in one load. */
#ifndef DPROF_HOOKS_CORE_BLOCK_BITMAP_H
#define DPROF_HOOKS_CORE_BLOCK_BITMAP_H

#include "abi/pool.h"

enum {
    BLOCK_BITMAP_GRAIN_BITS = 3,
    BLOCK_BITMAP_BYTE_BITS = BLOCK_BITMAP_GRAIN_BITS + 3,
};

struct block_bitmap {
    uint8_t *counts; /* one that has reached its limit stays there */
    size_t mask;     /* for an index into those; 0 while there is no table */
    /* Is told of every block that may be in a watched range, before that is freed; or NULL. */
    void (*on_free)(void *block);
};

extern struct block_bitmap block_bitmap __attribute__((visibility("hidden")));

/* Until then, nothing is marked. */
bool block_bitmap_start(void);
void block_bitmap_reset(void);
/* For when their memory is about to be unmapped. */
void block_bitmap_stop(void);
/* Fails if there is no memory for the bit. */
bool block_bitmap_set(const void *block);
/* The block must be marked. */
void block_bitmap_clear(const void *block);
bool block_bitmap_has(const void *block);

/* Makes block_bitmap_may_have true for every address in the range, or with a change of -1 undoes
 * that. All ranges share one `on_free`. */
void block_bitmap_watch(uintptr_t first, uintptr_t last, int change, void (*on_free)(void *block));

static inline bool block_bitmap_may_have(const void *block)
{
    size_t index = (uintptr_t)block >> BLOCK_BITMAP_BYTE_BITS & SHARED_ACQUIRE(block_bitmap.mask);

    return SHARED_LOAD(block_bitmap.counts)[index] != 0;
}

#endif
