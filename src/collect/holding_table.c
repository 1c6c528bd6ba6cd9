#include "collect/holding_table.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    MIN_SHRINKING_CAPACITY = 1 << 16,
};

void holding_table_resize(struct holding_table *table, size_t capacity)
{
    struct holding_table old = *table;

    table->places = memory_zeroed(capacity, sizeof *table->places);
    table->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.places[i].key)
            *holding_table_locate(table, old.places[i].key) = old.places[i];
    free(old.places);
}

/* Each later entry of the run moves into the gap, unless that would put it before its home. */
void holding_table_remove(struct holding_table *table, struct holding *place)
{
    size_t mask = table->capacity - 1;
    size_t gap = (size_t)(place - table->places);

    for (size_t next = (gap + 1) & mask; table->places[next].key; next = (next + 1) & mask) {
        size_t home = hash_mix(0, table->places[next].key) & mask;

        if (((next - home) & mask) >= ((next - gap) & mask)) {
            table->places[gap] = table->places[next];
            gap = next;
        }
    }
    table->places[gap].key = 0;
    if (--table->count < table->capacity / 16 && table->capacity >= MIN_SHRINKING_CAPACITY)
        holding_table_resize(table, table->capacity / 4);
}

void holding_table_free(struct holding_table *table)
{
    free(table->places);
    *table = (struct holding_table){0};
}
