#include "collect/heap/holdings.h"

enum {
    MAX_MAPPINGS = 1 << 20,
};

void holdings_free(struct holdings *holdings)
{
    for (size_t kind = 0; kind < ARRAY_COUNT(holdings->tables); kind++)
        holding_table_free(&holdings->tables[kind]);
    vec_free(&holdings->mappings);
}

/* A holding without a site stands for a release that came before its acquisition. */
static void book(struct hook_ledger *ledger, enum holding_kind kind, const struct holding *holding,
                 int64_t sign)
{
    static const enum metric_id counts[] = {[HOLDING_MAPPING] = METRIC_MAPPED_COUNT,
                                            [HOLDING_DESCRIPTOR] = METRIC_OPEN_FDS,
                                            [HOLDING_THREAD] = METRIC_UNJOINED_THREADS};
    int64_t bytes = sign * (int64_t)holding->bytes;

    if (kind == HOLDING_BLOCK)
        hook_ledger_change_heap(ledger, holding->site, holding->birth,
                                sign * (int64_t)holding->count, bytes);
    else if (holding->site)
        hook_ledger_change(ledger, counts[kind], holding->site, holding->birth, sign);
    if (kind == HOLDING_MAPPING)
        hook_ledger_change(ledger, METRIC_MAPPED_BYTES, holding->site, holding->birth, bytes);
}

static void insert_mapping(struct holdings *holdings, struct hook_ledger *ledger, size_t index,
                           struct holding mapping)
{
    vec_push(&holdings->mappings, mapping);

    struct holding *items = holdings->mappings.items;

    memmove(items + index + 1, items + index,
            (holdings->mappings.count - 1 - index) * sizeof *items);
    items[index] = mapping;
    book(ledger, HOLDING_MAPPING, &mapping, 1);
}

static size_t count_mappings_before(const struct holdings *holdings, uint64_t key)
{
    return vec_count_up_to(holdings->mappings.items, holdings->mappings.count,
                           sizeof(struct holding), key - 1);
}

/* Cuts a range of keys out of the mappings that are no younger than the timestamp. */
static void unmap(struct holdings *holdings, struct hook_ledger *ledger, uint64_t start,
                  uint64_t end, uint64_t timestamp)
{
    for (size_t i = start < end ? count_mappings_before(holdings, end) : 0; i--;) {
        struct holding *items = holdings->mappings.items;
        struct holding piece = items[i];
        struct holding tail = piece;
        uint64_t piece_end = piece.key + piece.bytes;

        if (piece_end <= start)
            break;
        if (piece.timestamp > timestamp)
            continue;
        book(ledger, HOLDING_MAPPING, &piece, -1);
        memmove(items + i, items + i + 1, (--holdings->mappings.count - i) * sizeof *items);
        tail.key = end;
        tail.bytes = piece_end - end;
        piece.bytes = start - piece.key;
        if (piece_end > end)
            insert_mapping(holdings, ledger, i, tail);
        if (piece.key < start)
            insert_mapping(holdings, ledger, i, piece);
    }
}

static void map(struct holdings *holdings, struct hook_ledger *ledger, struct holding mapping)
{
    uint64_t end = mapping.key + mapping.bytes;

    if (end <= mapping.key)
        return;
    unmap(holdings, ledger, mapping.key, end, UINT64_MAX);
    if (holdings->mappings.count < MAX_MAPPINGS)
        insert_mapping(holdings, ledger, count_mappings_before(holdings, mapping.key), mapping);
}

void holdings_acquire(struct holdings *holdings, struct hook_ledger *ledger, enum holding_kind kind,
                      struct holding holding)
{
    struct holding_table *table = &holdings->tables[kind];

    if (!holding.key)
        return;
    if (kind == HOLDING_MAPPING) {
        map(holdings, ledger, holding);
        return;
    }

    struct holding *old = holding_table_find(table, holding.key);

    if (!old) {
        holding_table_add(table, &holding);
    } else if (!old->site && old->timestamp > holding.timestamp) {
        holding_table_remove(table, old);
        return;
    } else {
        book(ledger, kind, old, -1);
        *old = holding;
    }
    book(ledger, kind, &holding, 1);
}

static void release_one(struct holding_table *table, struct hook_ledger *ledger,
                        const struct hook_record *record, uint64_t key, uint64_t short_life)
{
    struct holding *holding = holding_table_find(table, key);

    /* A thread can detach itself before its creator has reported it. */
    if (record->kind == HOLDING_THREAD && key && !holding)
        holding_table_add(table, &(struct holding){.key = key, .timestamp = record->timestamp});
    if (!holding || holding->timestamp > record->timestamp)
        return;
    if (!holding->site) {
        holding->timestamp = record->timestamp;
        return;
    }
    if (record->kind == HOLDING_BLOCK && record->timestamp - holding->timestamp < short_life)
        hook_ledger_count_short_lived(ledger, holding->site, (int64_t)holding->count);
    book(ledger, record->kind, holding, -1);
    holding_table_remove(table, holding);
}

static void release_range(struct holding_table *table, struct hook_ledger *ledger,
                          const struct hook_record *record)
{
    u64_vec keys = {0};
    uint64_t cursor = 0;

    for (const struct holding *holding; (holding = holding_table_next(table, &cursor));)
        if (holding->key - 1 - record->address < record->amount)
            vec_push(&keys, holding->key);
    for (size_t i = 0; i < keys.count; i++)
        release_one(table, ledger, record, keys.items[i], 0);
    vec_free(&keys);
}

void holdings_release(struct holdings *holdings, struct hook_ledger *ledger,
                      const struct hook_record *record, uint64_t short_life)
{
    uint64_t key = record->address + 1;

    if (record->kind == HOLDING_MAPPING)
        unmap(holdings, ledger, key, key + record->amount, record->timestamp);
    else if (record->kind == HOLDING_DESCRIPTOR && record->amount > 1)
        release_range(&holdings->tables[record->kind], ledger, record);
    else if (record->kind < ARRAY_COUNT(holdings->tables))
        release_one(&holdings->tables[record->kind], ledger, record, key, short_life);
}

void holdings_release_all(struct holdings *holdings, struct hook_ledger *ledger, bool is_exit)
{
    for (enum holding_kind kind = 0; kind < ARRAY_COUNT(holdings->tables); kind++) {
        uint64_t cursor = 0;

        for (const struct holding *holding;
             (holding = holding_table_next(&holdings->tables[kind], &cursor));) {
            book(ledger, kind, holding, -1);
            if (is_exit && kind == HOLDING_BLOCK) {
                hook_ledger_change(ledger, METRIC_LEFT_BYTES, holding->site, ledger->birth,
                                   (int64_t)holding->bytes);
                hook_ledger_change(ledger, METRIC_LEFT_COUNT, holding->site, ledger->birth,
                                   (int64_t)holding->count);
            }
        }
    }
    for (size_t i = 0; i < holdings->mappings.count; i++)
        book(ledger, HOLDING_MAPPING, &holdings->mappings.items[i], -1);
    holdings_free(holdings);
}

static void copy_site(struct holding *holding, struct catalog_copy *copy)
{
    holding->site = catalog_copy_entry(copy, TABLE_SERIES, holding->site);
}

void holdings_copy_sites(struct holdings *holdings, struct catalog_copy *copy)
{
    for (size_t kind = 0; kind < ARRAY_COUNT(holdings->tables); kind++) {
        uint64_t cursor = 0;

        for (struct holding *holding;
             (holding = holding_table_next(&holdings->tables[kind], &cursor));)
            copy_site(holding, copy);
    }
    for (size_t i = 0; i < holdings->mappings.count; i++)
        copy_site(&holdings->mappings.items[i], copy);
}
