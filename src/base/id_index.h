/* A hash index over an array that its user owns. It maps a hash to the ids of candidate items.
 * Id 0 means "none" and is never stored. A zeroed index is empty. */
#ifndef DPROF_BASE_ID_INDEX_H
#define DPROF_BASE_ID_INDEX_H

#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

struct id_slot {
    uint32_t hash;
    uint32_t id;
};

struct id_index {
    struct id_slot *slots;
    size_t capacity; /* zero or a power of two */
    size_t count;
};

void id_index_add(struct id_index *index, uint32_t hash, uint32_t id);
void id_index_free(struct id_index *index);

/* Returns the next id that was added under `hash`, or 0. `*step` starts at 0. */
static inline uint32_t id_index_next(const struct id_index *index, uint32_t hash, size_t *step)
{
    while (index->capacity) {
        struct id_slot slot = index->slots[(hash + (*step)++) & (index->capacity - 1)];

        if (!slot.id || slot.hash == hash)
            return slot.id;
    }
    return 0;
}

/* For items that start with a key of `key_bytes` without padding: the id of the item with that
 * key, or 0. */
static inline uint32_t id_index_find(const struct id_index *index, const void *items,
                                     size_t item_bytes, const void *key, size_t key_bytes)
{
    uint32_t hash = (uint32_t)hash_bytes(key, key_bytes);
    size_t step = 0;

    for (uint32_t id; (id = id_index_next(index, hash, &step));)
        if (!memcmp((const char *)items + id * item_bytes, key, key_bytes))
            return id;
    return 0;
}

/* The same, but if there is none it registers and returns `new_id`, which the caller stores. */
static inline uint32_t id_index_intern(struct id_index *index, const void *items, size_t item_bytes,
                                       const void *key, size_t key_bytes, size_t new_id)
{
    uint32_t id = id_index_find(index, items, item_bytes, key, key_bytes);

    if (id)
        return id;
    id_index_add(index, (uint32_t)hash_bytes(key, key_bytes), (uint32_t)new_id);
    return (uint32_t)new_id;
}

static inline size_t id_index_bytes(const struct id_index *index)
{
    return index->capacity * sizeof *index->slots;
}

#endif
