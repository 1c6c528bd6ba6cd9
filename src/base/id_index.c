#include "base/id_index.h"

#include <stdlib.h>

#include "base/memory.h"

static void place(struct id_index *index, struct id_slot slot)
{
    size_t mask = index->capacity - 1;
    size_t position = slot.hash & mask;

    while (index->slots[position].id)
        position = (position + 1) & mask;
    index->slots[position] = slot;
}

static void grow(struct id_index *index)
{
    struct id_index old = *index;

    index->capacity = old.capacity ? old.capacity * 2 : 16;
    index->slots = memory_zeroed(index->capacity, sizeof *index->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].id)
            place(index, old.slots[i]);
    free(old.slots);
}

void id_index_add(struct id_index *index, uint32_t hash, uint32_t id)
{
    if ((index->count + 1) * 4 > index->capacity * 3)
        grow(index);
    place(index, (struct id_slot){.hash = hash, .id = id});
    index->count++;
}

void id_index_free(struct id_index *index)
{
    free(index->slots);
    *index = (struct id_index){0};
}
