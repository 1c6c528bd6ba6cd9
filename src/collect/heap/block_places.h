/* Where in a process the hooks have seen blocks, for telling what an address is part of. It is told
 * of no release, so what it finds has to be checked. A zeroed one is empty. */
#ifndef DPROF_COLLECT_HEAP_BLOCK_PLACES_H
#define DPROF_COLLECT_HEAP_BLOCK_PLACES_H

#include <stdbool.h>

#include "base/map.h"
#include "base/vec.h"

struct large_block {
    uint64_t start;
    uint64_t end;
};

struct block_places {
    VEC(struct large_block) large; /* sorted and disjoint */
    struct map small_regions;      /* those that have had smaller blocks */
    uint64_t last_region;
};

void block_places_add(struct block_places *places, uint64_t address, uint64_t size_bytes);
/* The start of the latest large block that had the address or had its header there, or 0. */
uint64_t block_places_find_large(const struct block_places *places, uint64_t address);
bool block_places_is_near_small(const struct block_places *places, uint64_t address);
void block_places_free(struct block_places *places);

#endif
