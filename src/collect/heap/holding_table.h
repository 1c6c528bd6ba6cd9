/* What a process holds, by address or number: a hash table. A zeroed one is empty.
 *
 * A large table has many parts, so that no resizing holds up the collector for long. Neighbours in
 * memory share a part, which keeps it in the cache while a heap grows. */
#ifndef DPROF_COLLECT_HEAP_HOLDING_TABLE_H
#define DPROF_COLLECT_HEAP_HOLDING_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

enum {
    HOLDING_AMOUNT_BITS = 44,
    HOLDING_COUNT_BITS = 20,
    HOLDING_NEIGHBOUR_BITS = 18,
};

struct holding {
    uint64_t key; /* 1 + the address or number; 0 in an empty place */
    uint64_t timestamp;
    /* For a sampled block, of all that it stands for: */
    __extension__ uint64_t bytes : HOLDING_AMOUNT_BITS;
    __extension__ uint64_t count : HOLDING_COUNT_BITS;
    uint32_t site;
    uint32_t birth; /* the start of its tick, in ticks */
};

struct holding_part {
    struct holding *places;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

struct holding_table {
    struct holding_part *parts;
    size_t part_count; /* zero or a power of two */
};

/* The key must be new, and not 0. */
void holding_table_add(struct holding_table *table, const struct holding *holding);
/* Other places may change. */
void holding_table_remove(struct holding_table *table, struct holding *place);
/* Returns each holding in turn, and then NULL. `*cursor` starts at 0. */
struct holding *holding_table_next(const struct holding_table *table, uint64_t *cursor);
void holding_table_free(struct holding_table *table);

static inline struct holding_part *holding_table_part(const struct holding_table *table,
                                                      uint64_t key)
{
    return &table->parts[hash_mix(0, key >> HOLDING_NEIGHBOUR_BITS) & (table->part_count - 1)];
}

/* The place that has the key, or the empty one where it belongs. The part must have places. */
static inline struct holding *holding_part_locate(const struct holding_part *part, uint64_t key)
{
    size_t mask = part->capacity - 1;
    size_t position = hash_mix(0, key) & mask;

    while (part->places[position].key && part->places[position].key != key)
        position = (position + 1) & mask;
    return &part->places[position];
}

static inline struct holding *holding_table_find(const struct holding_table *table, uint64_t key)
{
    const struct holding_part *part = table->parts ? holding_table_part(table, key) : NULL;
    struct holding *place = part && part->count ? holding_part_locate(part, key) : NULL;

    return place && place->key ? place : NULL;
}

#endif
