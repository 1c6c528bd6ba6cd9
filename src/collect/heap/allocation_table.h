/* What a process holds, by address or number. A zeroed table is empty.
 *
 * Keys that differ only in their low bits share a part, which is a hash table of its own. So no
 * resizing holds up the collector for long, and a growing heap's part stays in the cache. An
 * allocation is packed without loss, into 16 bytes unless its values are unusually large. */
#ifndef DPROF_COLLECT_HEAP_ALLOCATION_TABLE_H
#define DPROF_COLLECT_HEAP_ALLOCATION_TABLE_H

#include <stdbool.h>

#include "base/map.h"
#include "base/vec.h"

enum {
    ALLOCATION_AMOUNT_BITS = 44,
    ALLOCATION_COUNT_BITS = 20,
};

struct allocation {
    uint64_t key; /* 1 + the address or number */
    uint64_t timestamp;
    /* For a sampled block, of all that it stands for: */
    __extension__ uint64_t bytes : ALLOCATION_AMOUNT_BITS;
    __extension__ uint64_t count : ALLOCATION_COUNT_BITS;
    uint32_t site;
    uint32_t birth; /* the start of its tick, in ticks */
};

struct allocation_part {
    struct allocation_entry *entries;
    uint64_t first_key;
    uint32_t capacity;
    uint32_t count;
};

struct allocation_table {
    size_t count;
    VEC(struct allocation_part) parts;
    struct map part_places;            /* by first key, 1 + an index in those */
    size_t swept_count;                /* of parts, when the empty ones were last removed */
    VEC(struct allocation_base) bases; /* the first is unused */
    uint32_t latest_base;              /* which new allocations share, or 0 */
    uint32_t free_base;                /* the head of a list, or 0 */
};

/* All three return whether the table had the key, and if so set `*found` to what it had. */
bool allocation_table_find(const struct allocation_table *table, uint64_t key,
                           struct allocation *found);
bool allocation_table_put(struct allocation_table *table, const struct allocation *allocation,
                          struct allocation *found);
bool allocation_table_remove(struct allocation_table *table, uint64_t key,
                             struct allocation *found);

/* Gives each allocation in turn, in no order, and then returns false. `*cursor` starts at 0. If
 * keys are added or removed meanwhile, others may be skipped or repeated. */
bool allocation_table_next(const struct allocation_table *table, uint64_t *cursor,
                           struct allocation *found);
/* Changes the site of the allocation that the cursor has just given. */
void allocation_table_set_site(struct allocation_table *table, uint64_t cursor, uint32_t site);

/* The memory that it has allocated. */
size_t allocation_table_bytes(const struct allocation_table *table);
void allocation_table_free(struct allocation_table *table);

#endif
