#include "base/map.h"

#include <stdlib.h>

#include "base/memory.h"

static void grow(struct map *map)
{
    struct map old = *map;

    map->capacity = old.capacity ? old.capacity * 2 : 16;
    map->slots = memory_zeroed(map->capacity, sizeof *map->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value)
            *map_locate(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void map_put(struct map *map, uint64_t key, uint64_t value)
{
    if ((map->count + 1) * 2 > map->capacity)
        grow(map);

    struct map_slot *slot = map_locate(map, key);

    map->count += !slot->value;
    *slot = (struct map_slot){.key = key, .value = value};
}

void map_remove(struct map *map, uint64_t key)
{
    if (!map_get(map, key))
        return;

    size_t mask = map->capacity - 1;
    size_t position = (size_t)(map_locate(map, key) - map->slots);

    map->slots[position].value = 0;
    map->count--;
    /* The rest of the cluster is placed again, so that the hole ends no search early. */
    while (map->slots[position = (position + 1) & mask].value) {
        struct map_slot moved = map->slots[position];

        map->slots[position].value = 0;
        *map_locate(map, moved.key) = moved;
    }
}

void map_free(struct map *map)
{
    free(map->slots);
    *map = (struct map){0};
}
