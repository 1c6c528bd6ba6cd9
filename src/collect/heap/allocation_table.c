#include "collect/heap/allocation_table.h"

enum {
    KEY_BITS = 18,
    TIMESTAMP_BITS = 32,
    BYTES_BITS = 18,
    COUNT_BITS = 8,
    SITE_BITS = 20,
    TIMESTAMP_LEAD = 1 << 26, /* records can be a little out of order */
    MIN_CAPACITY = 4,
    MIN_SHRINKING_CAPACITY = 64,
    MAX_ROOMY_COUNT = 1 << 13,
    SPARE_PARTS = 64,
    CURSOR_PLACE_BITS = 32,
};

#define MASK(bits) ((UINT64_C(1) << (bits)) - 1)

/* The key counts from the part's first, and the other values from the base's. */
struct allocation_entry {
    uint32_t base; /* 0 in an empty place */
    uint32_t timestamp;
    __extension__ uint64_t key : KEY_BITS;
    __extension__ uint64_t count : COUNT_BITS;
    __extension__ uint64_t bytes : BYTES_BITS;
    __extension__ uint64_t site : SITE_BITS;
};

_Static_assert(sizeof(struct allocation_entry) == 16, "an entry is two words");

/* A tick's allocations share one that has only a time. An allocation that is too large for an entry
 * has one to itself. */
struct allocation_base {
    uint64_t timestamp;
    __extension__ uint64_t bytes : ALLOCATION_AMOUNT_BITS;
    __extension__ uint64_t count : ALLOCATION_COUNT_BITS;
    uint32_t site;
    uint32_t birth;
    uint32_t user_count;
    uint32_t next_free;
};

static inline bool fits(const struct allocation_base *base, const struct allocation *allocation)
{
    return allocation->birth == base->birth &&
           !((allocation->timestamp - base->timestamp) >> TIMESTAMP_BITS |
             ((uint64_t)allocation->bytes - base->bytes) >> BYTES_BITS |
             ((uint64_t)allocation->count - base->count) >> COUNT_BITS |
             ((uint64_t)allocation->site - base->site) >> SITE_BITS);
}

static inline void release_base(struct allocation_table *table, uint32_t index)
{
    struct allocation_base *base = &table->bases.items[index];

    if (--base->user_count)
        return;
    base->next_free = table->free_base;
    table->free_base = index;
}

static __attribute__((noinline)) uint32_t add_base(struct allocation_table *table,
                                                   const struct allocation *allocation)
{
    struct allocation_base base = {.timestamp = allocation->timestamp - TIMESTAMP_LEAD,
                                   .birth = allocation->birth};
    uint32_t index = table->free_base;

    if (index) {
        table->free_base = table->bases.items[index].next_free;
    } else {
        index = (uint32_t)MAX(table->bases.count, 1);
        vec_resize(&table->bases, (size_t)index + 1);
    }
    if (fits(&base, allocation)) {
        if (table->latest_base)
            release_base(table, table->latest_base);
        table->latest_base = index;
        base.user_count = 1;
    } else {
        base.bytes = allocation->bytes;
        base.count = allocation->count;
        base.site = allocation->site;
    }
    table->bases.items[index] = base;
    return index;
}

/* It uses the base with that index if it can. */
static inline struct allocation_entry pack(struct allocation_table *table, uint32_t index,
                                           const struct allocation *allocation)
{
    if (!index || !fits(&table->bases.items[index], allocation))
        index = add_base(table, allocation);

    struct allocation_base *base = &table->bases.items[index];

    base->user_count++;
    return (struct allocation_entry){.base = index,
                                     .key = allocation->key & MASK(KEY_BITS),
                                     .count = allocation->count - base->count,
                                     .timestamp =
                                         (uint32_t)(allocation->timestamp - base->timestamp),
                                     .bytes = allocation->bytes - base->bytes,
                                     .site = allocation->site - base->site};
}

static inline struct allocation unpack(const struct allocation_table *table,
                                       const struct allocation_part *part,
                                       const struct allocation_entry *entry)
{
    const struct allocation_base *base = &table->bases.items[entry->base];

    return (struct allocation){.key = part->first_key + entry->key,
                               .timestamp = base->timestamp + entry->timestamp,
                               .bytes = base->bytes + entry->bytes,
                               .count = base->count + entry->count,
                               .site = base->site + entry->site,
                               .birth = base->birth};
}

/* Homes keep their order at any capacity, so resizing writes from front to back. */
static inline uint32_t home_of(const struct allocation_part *part, uint32_t low_key)
{
    return (uint32_t)((uint64_t)(uint32_t)hash_mix(0, low_key) * part->capacity >> 32);
}

static inline uint32_t place_after(const struct allocation_part *part, uint32_t place)
{
    return place + 1 < part->capacity ? place + 1 : 0;
}

/* The entry that has the key, or the empty one where it belongs. */
static inline struct allocation_entry *locate(const struct allocation_part *part, uint64_t key)
{
    uint32_t low_key = key & MASK(KEY_BITS);
    uint32_t place = home_of(part, low_key);

    while (part->entries[place].base && part->entries[place].key != low_key)
        place = place_after(part, place);
    return &part->entries[place];
}

static void resize(struct allocation_part *part, uint32_t capacity)
{
    struct allocation_part old = *part;

    part->entries = memory_zeroed(capacity, sizeof *part->entries);
    part->capacity = capacity;
    for (uint32_t i = 0; i < old.capacity; i++)
        if (old.entries[i].base)
            *locate(part, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

static inline struct allocation_part *find_part(const struct allocation_table *table, uint64_t key)
{
    uint64_t place = map_get(&table->part_places, key & ~MASK(KEY_BITS));

    return place ? &table->parts.items[place - 1] : NULL;
}

/* An empty part stays until then, since the next block is likely to have the same address. */
static void sweep(struct allocation_table *table)
{
    size_t count = 0;

    map_free(&table->part_places);
    vec_for_each (const struct allocation_part, part, &table->parts) {
        if (part->count) {
            table->parts.items[count++] = *part;
            map_put(&table->part_places, part->first_key, count);
        } else {
            free(part->entries);
        }
    }
    table->parts.count = table->swept_count = count;
}

static __attribute__((noinline)) struct allocation_part *add_part(struct allocation_table *table,
                                                                  uint64_t key)
{
    struct allocation_part part = {.first_key = key & ~MASK(KEY_BITS)};

    if (table->parts.count >= 2 * table->swept_count + SPARE_PARTS)
        sweep(table);
    resize(&part, MIN_CAPACITY);
    vec_push(&table->parts, part);
    map_put(&table->part_places, part.first_key, table->parts.count);
    return &vec_last(&table->parts);
}

bool allocation_table_find(const struct allocation_table *table, uint64_t key,
                           struct allocation *found)
{
    const struct allocation_part *part = find_part(table, key);
    const struct allocation_entry *entry = part ? locate(part, key) : NULL;

    if (!entry || !entry->base)
        return false;
    *found = unpack(table, part, entry);
    return true;
}

/* A small table spends memory on shorter runs. */
static inline bool is_crowded(const struct allocation_table *table,
                              const struct allocation_part *part)
{
    return part->count > part->capacity / 4 * (table->count < MAX_ROOMY_COUNT ? 1 : 3);
}

bool allocation_table_put(struct allocation_table *table, const struct allocation *allocation,
                          struct allocation *found)
{
    struct allocation_part *part = find_part(table, allocation->key);

    if (!part)
        part = add_part(table, allocation->key);

    struct allocation_entry *entry = locate(part, allocation->key);
    bool was_there = entry->base;

    if (was_there) {
        *found = unpack(table, part, entry);
        release_base(table, entry->base);
    }
    *entry = pack(table, table->latest_base, allocation);
    table->count += !was_there;
    part->count += !was_there;
    if (is_crowded(table, part))
        resize(part, part->capacity + part->capacity / 3 + MIN_CAPACITY);
    return was_there;
}

/* Each later entry of the run moves into the gap, unless that would put it before its home. */
static inline void close_gap(struct allocation_part *part, uint32_t gap)
{
    for (uint32_t next = place_after(part, gap); part->entries[next].base;
         next = place_after(part, next)) {
        if (next - home_of(part, part->entries[next].key) >= next - gap) {
            part->entries[gap] = part->entries[next];
            gap = next;
        }
    }
    part->entries[gap].base = 0;
}

bool allocation_table_remove(struct allocation_table *table, uint64_t key, struct allocation *found)
{
    struct allocation_part *part = find_part(table, key);
    struct allocation_entry *entry = part ? locate(part, key) : NULL;

    if (!entry || !entry->base)
        return false;
    *found = unpack(table, part, entry);
    release_base(table, entry->base);
    close_gap(part, (uint32_t)(entry - part->entries));
    table->count--;
    if (--part->count < part->capacity / 16 && part->capacity >= MIN_SHRINKING_CAPACITY)
        resize(part, part->capacity / 4);
    return true;
}

bool allocation_table_next(const struct allocation_table *table, uint64_t *cursor,
                           struct allocation *found)
{
    uint64_t place = *cursor & MASK(CURSOR_PLACE_BITS);

    for (uint64_t index = *cursor >> CURSOR_PLACE_BITS; index < table->parts.count;
         index++, place = 0) {
        const struct allocation_part *part = &table->parts.items[index];

        for (; place < part->capacity; place++) {
            if (part->entries[place].base) {
                *cursor = index << CURSOR_PLACE_BITS | (place + 1);
                *found = unpack(table, part, &part->entries[place]);
                return true;
            }
        }
    }
    return false;
}

void allocation_table_set_site(struct allocation_table *table, uint64_t cursor, uint32_t site)
{
    const struct allocation_part *part = &table->parts.items[cursor >> CURSOR_PLACE_BITS];
    struct allocation_entry *entry = &part->entries[(cursor & MASK(CURSOR_PLACE_BITS)) - 1];
    struct allocation allocation = unpack(table, part, entry);
    uint32_t old_base = entry->base;

    allocation.site = site;
    *entry = pack(table, old_base, &allocation);
    release_base(table, old_base);
}

size_t allocation_table_bytes(const struct allocation_table *table)
{
    size_t size_bytes = vec_bytes(&table->parts) + vec_bytes(&table->bases) +
                        table->part_places.capacity * sizeof *table->part_places.slots;

    vec_for_each (const struct allocation_part, part, &table->parts)
        size_bytes += part->capacity * sizeof *part->entries;
    return size_bytes;
}

void allocation_table_free(struct allocation_table *table)
{
    vec_for_each (const struct allocation_part, part, &table->parts)
        free(part->entries);
    vec_free(&table->parts);
    map_free(&table->part_places);
    vec_free(&table->bases);
    *table = (struct allocation_table){0};
}
