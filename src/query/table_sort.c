/* Sorts rows by one column after another, each as a 64-bit key. A hundred thousand rows have to be
 * in order within a key press, and most of them tie. */
#include "query/view.h"

enum {
    FEW_ENTRIES = 48,
    DIGIT_BITS = 8,
};

struct entry {
    uint64_t key;
    const struct row *row;
};

struct sorting {
    const struct column *first_column;
    bool is_reversed;
    struct entry *spare;
};

/* Ties break the same way whatever the ids, so that live and replayed tables are identical. */
static const struct column *column_at(const struct sorting *sorting, size_t level)
{
    static const struct column *const tie_breakers[] = {
        &column_total,  &column_self,    &column_function, &column_module,
        &column_source, &column_address, &column_tid,      NULL};

    return level ? tie_breakers[level - 1] : sorting->first_column;
}

static int compare_entries(const void *left_item, const void *right_item, void *context)
{
    const struct sorting *sorting = context;
    const struct row *left = ((const struct entry *)left_item)->row;
    const struct row *right = ((const struct entry *)right_item)->row;
    const struct column *column;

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

static bool are_tied(const struct column *column, const struct entry *entries, size_t count)
{
    for (size_t i = 1; column_is_text(column) && i < count; i++)
        if (column_compare(column, entries[0].row, entries[i].row))
            return false;
    return true;
}

static void sort_level(struct sorting *sorting, struct entry *entries, size_t count, size_t level)
{
    const struct column *column = column_at(sorting, level);
    uint64_t flip = !level && sorting->is_reversed ? UINT64_MAX : 0;

    if (count <= FEW_ENTRIES || !column) {
        qsort_r(entries, count, sizeof *entries, compare_entries, sorting);
        return;
    }
    for (size_t i = 0; i < count; i++)
        entries[i].key = column_sort_key(column, entries[i].row) ^ flip;
    sort_by_keys(entries, sorting->spare, count);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && entries[end].key == entries[first].key)
            end++;
        if (end - first > 1 && are_tied(column, entries + first, end - first))
            sort_level(sorting, entries + first, end - first, level + 1);
        else if (end - first > 1)
            qsort_r(entries + first, end - first, sizeof *entries, compare_entries, sorting);
    }
}

void table_sort(const struct table *table, row_vec *rows, size_t first, row_vec *spare)
{
    size_t count = rows->count - first;

    if (count < 2)
        return;

    struct entry *entries = memory_resize(NULL, 2 * count, sizeof *entries);
    struct sorting sorting = {table->sort ? table->sort : table->view->shown[0], table->is_reversed,
                              entries + count};

    for (size_t i = 0; i < count; i++)
        entries[i].row = &rows->items[first + i];
    sort_level(&sorting, entries, count, 0);
    vec_reserve(spare, count);
    for (size_t i = 0; i < count; i++)
        spare->items[i] = *entries[i].row;
    free(entries);
    if (first) {
        memcpy(rows->items + first, spare->items, count * sizeof *rows->items);
        return;
    }

    row_vec sorted = {spare->items, count, spare->capacity};

    *spare = *rows;
    *rows = sorted;
}
