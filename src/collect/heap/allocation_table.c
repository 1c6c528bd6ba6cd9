#include "collect/heap/allocation_table.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    MIN_CAPACITY = 16,
    MIN_SHRINKING_CAPACITY = 1 << 10,
    MAX_UNDIVIDED_COUNT = 1 << 14,
    PART_COUNT = 4096,
    CURSOR_PLACE_BITS = 40,
};

static void resize(struct allocation_part *part, size_t capacity)
{
    struct allocation_part old = *part;

    part->places = memory_zeroed(capacity, sizeof *part->places);
    part->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.places[i].key)
            *allocation_part_locate(part, old.places[i].key) = old.places[i];
    free(old.places);
}

static void insert(struct allocation_table *table, const struct allocation *allocation)
{
    struct allocation_part *part = allocation_table_part(table, allocation->key);

    if (part->count >= part->capacity / 8 * 5)
        resize(part, part->capacity ? part->capacity * 2 : MIN_CAPACITY);
    *allocation_part_locate(part, allocation->key) = *allocation;
    part->count++;
}

static void divide(struct allocation_table *table, size_t part_count)
{
    struct allocation_table old = *table;
    uint64_t cursor = 0;

    *table = (struct allocation_table){memory_zeroed(part_count, sizeof *table->parts), part_count};
    for (const struct allocation *allocation; (allocation = allocation_table_next(&old, &cursor));)
        insert(table, allocation);
    allocation_table_free(&old);
}

void allocation_table_add(struct allocation_table *table, const struct allocation *allocation)
{
    if (!table->parts)
        divide(table, 1);
    else if (table->part_count == 1 && table->parts->count >= MAX_UNDIVIDED_COUNT)
        divide(table, PART_COUNT);
    insert(table, allocation);
}

/* Each later entry of the run moves into the gap, unless that would put it before its home. */
void allocation_table_remove(struct allocation_table *table, struct allocation *place)
{
    struct allocation_part *part = allocation_table_part(table, place->key);
    size_t mask = part->capacity - 1;
    size_t gap = (size_t)(place - part->places);

    for (size_t next = (gap + 1) & mask; part->places[next].key; next = (next + 1) & mask) {
        size_t home = hash_mix(0, part->places[next].key) & mask;

        if (((next - home) & mask) >= ((next - gap) & mask)) {
            part->places[gap] = part->places[next];
            gap = next;
        }
    }
    part->places[gap].key = 0;
    if (--part->count < part->capacity / 16 && part->capacity >= MIN_SHRINKING_CAPACITY)
        resize(part, part->capacity / 4);
}

struct allocation *allocation_table_next(const struct allocation_table *table, uint64_t *cursor)
{
    uint64_t place = *cursor & ((UINT64_C(1) << CURSOR_PLACE_BITS) - 1);

    for (uint64_t part = *cursor >> CURSOR_PLACE_BITS; part < table->part_count;
         part++, place = 0) {
        for (; place < table->parts[part].capacity; place++) {
            if (table->parts[part].places[place].key) {
                *cursor = part << CURSOR_PLACE_BITS | (place + 1);
                return &table->parts[part].places[place];
            }
        }
    }
    return NULL;
}

void allocation_table_free(struct allocation_table *table)
{
    for (size_t i = 0; i < table->part_count; i++)
        free(table->parts[i].places);
    free(table->parts);
    *table = (struct allocation_table){0};
}
