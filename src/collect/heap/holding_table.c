#include "collect/heap/holding_table.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    MIN_CAPACITY = 16,
    MIN_SHRINKING_CAPACITY = 1 << 10,
    MAX_UNDIVIDED_COUNT = 1 << 14,
    PART_COUNT = 4096,
    CURSOR_PLACE_BITS = 40,
};

static void resize(struct holding_part *part, size_t capacity)
{
    struct holding_part old = *part;

    part->places = memory_zeroed(capacity, sizeof *part->places);
    part->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.places[i].key)
            *holding_part_locate(part, old.places[i].key) = old.places[i];
    free(old.places);
}

static void insert(struct holding_table *table, const struct holding *holding)
{
    struct holding_part *part = holding_table_part(table, holding->key);

    if (part->count >= part->capacity / 8 * 5)
        resize(part, part->capacity ? part->capacity * 2 : MIN_CAPACITY);
    *holding_part_locate(part, holding->key) = *holding;
    part->count++;
}

static void divide(struct holding_table *table, size_t part_count)
{
    struct holding_table old = *table;
    uint64_t cursor = 0;

    *table = (struct holding_table){memory_zeroed(part_count, sizeof *table->parts), part_count};
    for (const struct holding *holding; (holding = holding_table_next(&old, &cursor));)
        insert(table, holding);
    holding_table_free(&old);
}

void holding_table_add(struct holding_table *table, const struct holding *holding)
{
    if (!table->parts)
        divide(table, 1);
    else if (table->part_count == 1 && table->parts->count >= MAX_UNDIVIDED_COUNT)
        divide(table, PART_COUNT);
    insert(table, holding);
}

/* Each later entry of the run moves into the gap, unless that would put it before its home. */
void holding_table_remove(struct holding_table *table, struct holding *place)
{
    struct holding_part *part = holding_table_part(table, place->key);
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

struct holding *holding_table_next(const struct holding_table *table, uint64_t *cursor)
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

void holding_table_free(struct holding_table *table)
{
    for (size_t i = 0; i < table->part_count; i++)
        free(table->parts[i].places);
    free(table->parts);
    *table = (struct holding_table){0};
}
