/* Sorts rows by one column after another, each as a 64-bit key. A hundred thousand rows have to be
 * in order within a key press, and most of them tie. */
#include "query/table/column.h"

enum {
    FEW_ENTRIES = 32,
    DIGIT_BITS = 8,
    KEPT_LEVELS = 4,
    MAX_SKIPPED_BYTES = 128,
    PREFETCH_DISTANCE = 8,
};

struct entry {
    uint64_t key;
    size_t index;
};

/* The first few keys are taken in one pass, since rows are large and entries get out of order. */
struct kept_keys {
    uint64_t keys[KEPT_LEVELS];
};

struct sorting {
    const struct column *first_column;
    const struct column *const *last_ties;
    bool is_reversed;
    const struct row *rows;
    struct kept_keys *kept;
    struct entry *spare;
};

/* Ties break the same way whatever the ids, so that live and replayed tables are identical. */
static const struct column *column_at(const struct sorting *sorting, size_t level)
{
    static const struct column *const tie_breakers[] = {
        &column_total, &column_self, &column_function, &column_module, &column_source};

    if (level > ARRAY_COUNT(tie_breakers))
        return sorting->last_ties[level - ARRAY_COUNT(tie_breakers) - 1];
    return level ? tie_breakers[level - 1] : sorting->first_column;
}

static int compare_entries(const void *left_item, const void *right_item, void *context)
{
    const struct sorting *sorting = context;
    size_t indexes[] = {((const struct entry *)left_item)->index,
                        ((const struct entry *)right_item)->index};
    const struct row *left = &sorting->rows[indexes[0]];
    const struct row *right = &sorting->rows[indexes[1]];
    const struct column *column;

    for (size_t level = 0; level < (column_is_text(sorting->first_column) ? 1 : KEPT_LEVELS);
         level++)
        if (sorting->kept[indexes[0]].keys[level] != sorting->kept[indexes[1]].keys[level])
            return COMPARE(sorting->kept[indexes[0]].keys[level],
                           sorting->kept[indexes[1]].keys[level]);
    for (size_t level = 0; (column = column_at(sorting, level)); level++) {
        int order = column_compare(column, left, right);

        if (order)
            return !level && sorting->is_reversed ? -COMPARE(order, 0) : order;
    }
    return COMPARE(left->key, right->key);
}

static void sort_by_keys(struct entry *entries, struct entry *spare, size_t count)
{
    struct entry *from = entries;
    uint64_t differing = 0;

    for (size_t i = 0; i < count; i++)
        differing |= entries[i].key ^ entries[0].key;
    while (differing) {
        unsigned shift = (unsigned)__builtin_ctzll(differing);
        struct entry *to = from == entries ? spare : entries;
        size_t starts[(1 << DIGIT_BITS) + 1] = {0};

        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(from[i].key >> shift) + 1]++;
        for (size_t digit = 1; digit < ARRAY_COUNT(starts); digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[starts[(uint8_t)(from[i].key >> shift)]++] = from[i];
        differing &= ~((uint64_t)UINT8_MAX << shift);
        from = to;
    }
    if (from != entries)
        memcpy(entries, from, count * sizeof *entries);
}

static void take_keys(const struct sorting *sorting, struct entry *entries, size_t count,
                      size_t level, size_t skipped)
{
    uint64_t flip = !level && sorting->is_reversed ? UINT64_MAX : 0;

    for (size_t i = 0; i < count; i++)
        entries[i].key = level < KEPT_LEVELS && !skipped
                             ? sorting->kept[entries[i].index].keys[level]
                             : column_sort_key(column_at(sorting, level),
                                               &sorting->rows[entries[i].index], skipped) ^
                                   flip;
}

/* Entries with equal keys go on to the rest of the text if there is more, else to the next column.
 */
static void sort_level(struct sorting *sorting, struct entry *entries, size_t count, size_t level,
                       size_t skipped)
{
    const struct column *column = column_at(sorting, level);

    if (count <= FEW_ENTRIES || !column || skipped > MAX_SKIPPED_BYTES) {
        qsort_r(entries, count, sizeof *entries, compare_entries, sorting);
        return;
    }

    bool is_text =
        column_is_text(column) && !(column == &column_function && sorting->rows->name_rank);
    uint8_t end_byte = !level && sorting->is_reversed ? UINT8_MAX : 0;

    take_keys(sorting, entries, count, level, skipped);
    sort_by_keys(entries, sorting->spare, count);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        bool has_more = is_text && (uint8_t)entries[first].key != end_byte;

        while (end < count && entries[end].key == entries[first].key)
            end++;
        if (end - first < 2)
            continue;
        if (has_more)
            sort_level(sorting, entries + first, end - first, level, skipped + sizeof entries->key);
        else if (column->type == COLUMN_SOURCE)
            qsort_r(entries + first, end - first, sizeof *entries, compare_entries, sorting);
        else
            sort_level(sorting, entries + first, end - first, level + 1, 0);
    }
}

static void keep_keys(struct sorting *sorting, struct entry *entries, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        entries[i].index = i;
        for (size_t level = 0; level < KEPT_LEVELS; level++)
            sorting->kept[i].keys[level] =
                column_sort_key(column_at(sorting, level), &sorting->rows[i], 0);
        sorting->kept[i].keys[0] ^= sorting->is_reversed ? UINT64_MAX : 0;
    }
}

void column_sort(const struct column *column, const struct column *const *ties, bool is_reversed,
                 row_vec *rows, size_t first, row_vec *spare)
{
    size_t count = rows->count - first;

    if (count < 2)
        return;

    struct entry *entries = memory_resize(NULL, 2 * count, sizeof *entries);
    struct sorting sorting = {column,
                              ties,
                              is_reversed,
                              rows->items + first,
                              memory_resize(NULL, count, sizeof *sorting.kept),
                              entries + count};

    keep_keys(&sorting, entries, count);
    sort_level(&sorting, entries, count, 0, 0);
    vec_reserve(spare, count);
    for (size_t i = 0; i < count; i++) {
        const struct row *next =
            &sorting.rows[entries[MIN(i + PREFETCH_DISTANCE, count - 1)].index];

        __builtin_prefetch(next);
        __builtin_prefetch(&next->data);
        spare->items[i] = sorting.rows[entries[i].index];
    }
    free(sorting.kept);
    free(entries);
    if (first) {
        memcpy(rows->items + first, spare->items, count * sizeof *rows->items);
        return;
    }

    row_vec sorted = {spare->items, count, spare->capacity};

    *spare = *rows;
    *rows = sorted;
}
