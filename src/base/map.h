/* A hash map from 64-bit keys to non-zero 64-bit values or pointers. Zero stands for "absent".
 * A zeroed map is empty. */
#ifndef DPROF_BASE_MAP_H
#define DPROF_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

struct map_slot {
    uint64_t key;
    uint64_t value;
};

struct map {
    struct map_slot *slots;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

/* The slot that holds `key`, or the empty one where it belongs. The map must have slots. */
static inline struct map_slot *map_locate(const struct map *map, uint64_t key)
{
    size_t mask = map->capacity - 1;
    size_t position = hash_mix(0, key) & mask;

    while (map->slots[position].value && map->slots[position].key != key)
        position = (position + 1) & mask;
    return &map->slots[position];
}

static inline uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->capacity ? map_locate(map, key)->value : 0;
}

static inline void *map_get_pointer(const struct map *map, uint64_t key)
{
    return (void *)(uintptr_t)map_get(map, key);
}

void map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

#endif
