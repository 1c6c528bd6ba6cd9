/* What a process holds, by address or number: a hash table. A zeroed one is empty. */
#ifndef DPROF_COLLECT_HOLDING_TABLE_H
#define DPROF_COLLECT_HOLDING_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

enum {
    HOLDING_AMOUNT_BITS = 44,
    HOLDING_COUNT_BITS = 20,
};

struct holding {
    uint64_t key; /* 1 + the address or number; 0 in an empty place */
    uint64_t stamp;
    /* For a sampled block, of all that it stands for: */
    __extension__ uint64_t bytes : HOLDING_AMOUNT_BITS;
    __extension__ uint64_t count : HOLDING_COUNT_BITS;
    uint32_t site;
    uint32_t birth; /* the start of its tick, in ticks */
};

struct holding_table {
    struct holding *places;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

void holding_table_resize(struct holding_table *table, size_t capacity);
/* Other places may change. */
void holding_table_remove(struct holding_table *table, struct holding *place);
void holding_table_free(struct holding_table *table);

/* The place that has the key, or the empty one where it belongs. The table must have places. */
static inline struct holding *holding_table_locate(const struct holding_table *table, uint64_t key)
{
    size_t mask = table->capacity - 1;
    size_t position = hash_mix(0, key) & mask;

    while (table->places[position].key && table->places[position].key != key)
        position = (position + 1) & mask;
    return &table->places[position];
}

static inline struct holding *holding_table_find(const struct holding_table *table, uint64_t key)
{
    struct holding *place = table->count ? holding_table_locate(table, key) : NULL;

    return place && place->key ? place : NULL;
}

/* The key must be new, and not 0. */
static inline void holding_table_add(struct holding_table *table, const struct holding *holding)
{
    if (table->count >= table->capacity / 8 * 5)
        holding_table_resize(table, table->capacity ? table->capacity * 2 : 16);
    *holding_table_locate(table, holding->key) = *holding;
    table->count++;
}

#endif
