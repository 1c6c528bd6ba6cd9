/* What a process holds, by address or number: a hash table. A zeroed one is empty.
 *
 * A large table has many parts, so that no resizing holds up the collector for long. Neighbours in
 * memory share a part, which keeps it in the cache while a heap grows. */
#ifndef DPROF_COLLECT_HEAP_ALLOCATION_TABLE_H
#define DPROF_COLLECT_HEAP_ALLOCATION_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

enum {
    ALLOCATION_AMOUNT_BITS = 44,
    ALLOCATION_COUNT_BITS = 20,
    ALLOCATION_NEIGHBOUR_BITS = 18,
};

struct allocation {
    uint64_t key; /* 1 + the address or number; 0 in an empty place */
    uint64_t timestamp;
    /* For a sampled block, of all that it stands for: */
    __extension__ uint64_t bytes : ALLOCATION_AMOUNT_BITS;
    __extension__ uint64_t count : ALLOCATION_COUNT_BITS;
    uint32_t site;
    uint32_t birth; /* the start of its tick, in ticks */
};

struct allocation_part {
    struct allocation *places;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

struct allocation_table {
    struct allocation_part *parts;
    size_t part_count; /* zero or a power of two */
};

/* The key must be new, and not 0. */
void allocation_table_add(struct allocation_table *table, const struct allocation *allocation);
/* Other places may change. */
void allocation_table_remove(struct allocation_table *table, struct allocation *place);
/* Returns each allocation in turn, and then NULL. `*cursor` starts at 0. */
struct allocation *allocation_table_next(const struct allocation_table *table, uint64_t *cursor);
void allocation_table_free(struct allocation_table *table);

static inline struct allocation_part *allocation_table_part(const struct allocation_table *table,
                                                            uint64_t key)
{
    return &table->parts[hash_mix(0, key >> ALLOCATION_NEIGHBOUR_BITS) & (table->part_count - 1)];
}

/* The place that has the key, or the empty one where it belongs. The part must have places. */
static inline struct allocation *allocation_part_locate(const struct allocation_part *part,
                                                        uint64_t key)
{
    size_t mask = part->capacity - 1;
    size_t position = hash_mix(0, key) & mask;

    while (part->places[position].key && part->places[position].key != key)
        position = (position + 1) & mask;
    return &part->places[position];
}

static inline struct allocation *allocation_table_find(const struct allocation_table *table,
                                                       uint64_t key)
{
    const struct allocation_part *part = table->parts ? allocation_table_part(table, key) : NULL;
    struct allocation *place = part && part->count ? allocation_part_locate(part, key) : NULL;

    return place && place->key ? place : NULL;
}

#endif
