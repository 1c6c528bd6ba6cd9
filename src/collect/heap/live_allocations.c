#include "collect/heap/live_allocations.h"

enum {
    MAX_MAPPINGS = 1 << 20,
};

void live_allocations_free(struct live_allocations *live)
{
    for (size_t kind = 0; kind < ARRAY_COUNT(live->tables); kind++)
        allocation_table_free(&live->tables[kind]);
    vec_free(&live->mappings);
}

/* An allocation without a site stands for a release that came before its acquisition. */
static void account(struct heap_totals *totals, enum acquired_kind kind,
                    const struct allocation *allocation, int64_t sign)
{
    static const enum metric_id counts[] = {[ACQUIRED_MAPPING] = METRIC_MAPPED_COUNT,
                                            [ACQUIRED_DESCRIPTOR] = METRIC_OPEN_FDS,
                                            [ACQUIRED_THREAD] = METRIC_UNJOINED_THREADS};
    int64_t bytes = sign * (int64_t)allocation->bytes;

    if (kind == ACQUIRED_BLOCK)
        heap_totals_change_blocks(totals, allocation->site, allocation->birth,
                                  sign * (int64_t)allocation->count, bytes);
    else if (allocation->site)
        heap_totals_change(totals, counts[kind], allocation->site, allocation->birth, sign);
    if (kind == ACQUIRED_MAPPING)
        heap_totals_change(totals, METRIC_MAPPED_BYTES, allocation->site, allocation->birth, bytes);
}

static void insert_mapping(struct live_allocations *live, struct heap_totals *totals, size_t index,
                           struct allocation mapping)
{
    vec_push(&live->mappings, mapping);

    struct allocation *items = live->mappings.items;

    memmove(items + index + 1, items + index, (live->mappings.count - 1 - index) * sizeof *items);
    items[index] = mapping;
    account(totals, ACQUIRED_MAPPING, &mapping, 1);
}

static size_t count_mappings_before(const struct live_allocations *live, uint64_t key)
{
    return vec_count_up_to(live->mappings.items, live->mappings.count, sizeof(struct allocation),
                           key - 1);
}

/* Cuts a range of keys out of the mappings that are no younger than the timestamp. */
static void unmap(struct live_allocations *live, struct heap_totals *totals, uint64_t start,
                  uint64_t end, uint64_t timestamp)
{
    for (size_t i = start < end ? count_mappings_before(live, end) : 0; i--;) {
        struct allocation *items = live->mappings.items;
        struct allocation piece = items[i];
        struct allocation tail = piece;
        uint64_t piece_end = piece.key + piece.bytes;

        if (piece_end <= start)
            break;
        if (piece.timestamp > timestamp)
            continue;
        account(totals, ACQUIRED_MAPPING, &piece, -1);
        memmove(items + i, items + i + 1, (--live->mappings.count - i) * sizeof *items);
        tail.key = end;
        tail.bytes = piece_end - end;
        piece.bytes = start - piece.key;
        if (piece_end > end)
            insert_mapping(live, totals, i, tail);
        if (piece.key < start)
            insert_mapping(live, totals, i, piece);
    }
}

static void map(struct live_allocations *live, struct heap_totals *totals,
                struct allocation mapping)
{
    uint64_t end = mapping.key + mapping.bytes;

    if (end <= mapping.key)
        return;
    unmap(live, totals, mapping.key, end, UINT64_MAX);
    if (live->mappings.count < MAX_MAPPINGS)
        insert_mapping(live, totals, count_mappings_before(live, mapping.key), mapping);
}

void live_allocations_acquire(struct live_allocations *live, struct heap_totals *totals,
                              enum acquired_kind kind, struct allocation allocation)
{
    struct allocation_table *table = &live->tables[kind];

    if (!allocation.key)
        return;
    if (kind == ACQUIRED_MAPPING) {
        map(live, totals, allocation);
        return;
    }

    struct allocation old;

    if (allocation_table_put(table, &allocation, &old)) {
        if (!old.site && old.timestamp > allocation.timestamp) {
            allocation_table_remove(table, allocation.key, &old);
            return;
        }
        account(totals, kind, &old, -1);
    }
    account(totals, kind, &allocation, 1);
}

static void release_one(struct allocation_table *table, struct heap_totals *totals,
                        const struct hook_record *record, uint64_t key, uint64_t short_life)
{
    struct allocation allocation;
    struct allocation none;

    if (!allocation_table_remove(table, key, &allocation)) {
        /* A thread can detach itself before its creator has reported it. */
        if (record->kind != ACQUIRED_THREAD || !key)
            return;
        allocation = (struct allocation){.key = key};
    }
    if (!allocation.site || allocation.timestamp > record->timestamp) {
        allocation.timestamp = MAX(allocation.timestamp, record->timestamp);
        allocation_table_put(table, &allocation, &none);
        return;
    }
    if (record->kind == ACQUIRED_BLOCK && record->timestamp - allocation.timestamp < short_life)
        heap_totals_count_short_lived(totals, allocation.site, (int64_t)allocation.count);
    account(totals, record->kind, &allocation, -1);
}

static void release_range(struct allocation_table *table, struct heap_totals *totals,
                          const struct hook_record *record)
{
    AUTO_FREE u64_vec keys = {0};
    uint64_t cursor = 0;

    for (struct allocation allocation; allocation_table_next(table, &cursor, &allocation);)
        if (allocation.key - 1 - record->address < record->amount)
            vec_push(&keys, allocation.key);
    for (size_t i = 0; i < keys.count; i++)
        release_one(table, totals, record, keys.items[i], 0);
}

void live_allocations_release(struct live_allocations *live, struct heap_totals *totals,
                              const struct hook_record *record, uint64_t short_life)
{
    uint64_t key = record->address + 1;

    if (record->kind == ACQUIRED_MAPPING)
        unmap(live, totals, key, key + record->amount, record->timestamp);
    else if (record->kind == ACQUIRED_DESCRIPTOR && record->amount > 1)
        release_range(&live->tables[record->kind], totals, record);
    else if (record->kind < ARRAY_COUNT(live->tables))
        release_one(&live->tables[record->kind], totals, record, key, short_life);
}

void live_allocations_release_all(struct live_allocations *live, struct heap_totals *totals,
                                  bool is_exit)
{
    for (enum acquired_kind kind = 0; kind < ARRAY_COUNT(live->tables); kind++) {
        uint64_t cursor = 0;

        for (struct allocation allocation;
             allocation_table_next(&live->tables[kind], &cursor, &allocation);) {
            account(totals, kind, &allocation, -1);
            if (is_exit && kind == ACQUIRED_BLOCK) {
                heap_totals_change(totals, METRIC_LEFT_BYTES, allocation.site, totals->birth,
                                   (int64_t)allocation.bytes);
                heap_totals_change(totals, METRIC_LEFT_COUNT, allocation.site, totals->birth,
                                   (int64_t)allocation.count);
            }
        }
    }
    for (size_t i = 0; i < live->mappings.count; i++)
        account(totals, ACQUIRED_MAPPING, &live->mappings.items[i], -1);
    live_allocations_free(live);
}

void live_allocations_copy_sites(struct live_allocations *live, struct catalog_copy *copy)
{
    for (size_t kind = 0; kind < ARRAY_COUNT(live->tables); kind++) {
        uint64_t cursor = 0;

        for (struct allocation allocation;
             allocation_table_next(&live->tables[kind], &cursor, &allocation);) {
            persistent_keep(copy, TABLE_SERIES, &allocation.site);
            allocation_table_set_site(&live->tables[kind], cursor, allocation.site);
        }
    }
    for (size_t i = 0; i < live->mappings.count; i++)
        persistent_keep(copy, TABLE_SERIES, &live->mappings.items[i].site);
}
