#include "store/cells.h"

static enum metric_id metric_of(struct cell cell, const struct catalog *catalog)
{
    return catalog_series(catalog, cell.series)->metric;
}

static enum metric_kind kind_of(struct cell cell, const struct catalog *catalog)
{
    return metric_get(metric_of(cell, catalog))->kind;
}

struct heap_change cells_measure_heap(const cell_vec *cells, const struct catalog *catalog)
{
    struct heap_change change = {0};

    vec_for_each_value (struct cell, cell, cells) {
        if (metric_of(cell, catalog) != METRIC_GROWTH_BYTES)
            continue;
        cells_add_to(&change.to_end_bytes, cell.value);
        if (!cells_is_after_peak(cell))
            cells_add_to(&change.to_peak_bytes, cell.value);
    }
    return change;
}

/* Eight buckets for each power of two, so that a bucket is at most an eighth of its start wide. */
uint64_t cells_bucket_of(uint64_t value)
{
    if (value < 8)
        return value;

    unsigned shift = 60 - (unsigned)__builtin_clzll(value);

    return (uint64_t)shift * 8 + (value >> shift);
}

uint64_t cells_bucket_bits(uint64_t bucket)
{
    if (bucket >= 8)
        return bucket / 8 + 3;
    return bucket ? 64 - (uint64_t)__builtin_clzll(bucket) : 0;
}

double cells_bucket_start(uint64_t bucket)
{
    return bucket < 8 ? (double)bucket
                      : (double)(8 + bucket % 8) * (double)(UINT64_C(1) << MIN(bucket / 8 - 1, 63));
}

static uint64_t order_of(const struct cell *cell)
{
    return (uint64_t)cell->series << CELL_DETAIL_BITS | cell->detail;
}

static int compare_cells(const void *left, const void *right)
{
    return COMPARE(order_of(left), order_of(right));
}

static void push_span(cell_vec *out, struct cell cell, uint64_t gap_ms)
{
    struct cell *last = &vec_last(out);

    if (cell.detail > cells_span_end_ms(*last) + gap_ms)
        out->items[out->count++] = cell;
    else if (cells_span_end_ms(cell) > cells_span_end_ms(*last))
        last->value = (int64_t)(cells_span_end_ms(cell) - last->detail);
}

/* Keeps the largest few at the end of `out`, in descending order. */
static void push_largest(cell_vec *out, struct cell cell)
{
    size_t first = out->count;

    while (first && order_of(&out->items[first - 1]) == order_of(&cell))
        first--;
    for (size_t i = first; i < out->count; i++) {
        if (cell.value > out->items[i].value) {
            struct cell displaced = out->items[i];

            out->items[i] = cell;
            cell = displaced;
        }
    }
    if (out->count - first < CELLS_LARGEST_KEPT)
        out->items[out->count++] = cell;
}

/* Appends a cell that sorts at or after the end of `out`, which has room for it. */
static void push(cell_vec *out, struct cell cell, uint64_t gap_ms, const struct catalog *catalog)
{
    if (!out->count || vec_last(out).series != cell.series) {
        out->items[out->count++] = cell;
        return;
    }

    struct cell *last = &vec_last(out);
    enum metric_kind kind = kind_of(cell, catalog);

    if (kind == KIND_SPAN)
        push_span(out, cell, gap_ms);
    else if (last->detail != cell.detail)
        out->items[out->count++] = cell;
    else if (kind == KIND_LEVEL)
        last->value = cell.value;
    else if (kind == KIND_DISTRIBUTION && cell.detail == DETAIL_MINIMUM)
        last->value = MIN(last->value, cell.value);
    else if (kind == KIND_DISTRIBUTION && cell.detail == DETAIL_LARGEST)
        push_largest(out, cell);
    else
        cells_add_to(&last->value, cell.value);
}

static void fold_sorted(cell_vec *cells, uint64_t gap_ms, const struct catalog *catalog)
{
    size_t count = cells->count;

    cells->count = 0;
    for (size_t i = 0; i < count; i++)
        push(cells, cells->items[i], gap_ms, catalog);
}

void cells_normalize(cell_vec *cells, const struct catalog *catalog)
{
    vec_sort(cells, compare_cells);
    fold_sorted(cells, 0, catalog);
}

struct cell *cells_find(const cell_vec *cells, uint32_t series)
{
    size_t low = 0;
    size_t high = cells->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (cells->items[middle].series == series)
            return &cells->items[middle];
        if (cells->items[middle].series < series)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

void cells_continue(cell_vec *cells, const cell_vec *more, const struct catalog *catalog)
{
    cell_vec merged = {0};
    size_t i = 0;
    size_t j = 0;

    vec_reserve(&merged, cells->count + more->count);
    while (i < cells->count || j < more->count) {
        bool is_more = i == cells->count ||
                       (j < more->count && compare_cells(&more->items[j], &cells->items[i]) < 0);

        push(&merged, is_more ? more->items[j++] : cells->items[i++], 0, catalog);
    }
    vec_free(cells);
    *cells = merged;
}

/* Puts all heap growth on one side of the peak. The cells that change sides stay in order among
 * themselves, so one merge restores the normal form. */
static void move_growth(cell_vec *cells, bool is_after_peak, const struct catalog *catalog)
{
    AUTO_FREE cell_vec moved = {0};
    size_t kept = 0;

    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        enum metric_id metric = metric_of(cell, catalog);

        if (cells_is_after_peak(cell) != is_after_peak &&
            (metric == METRIC_GROWTH_BYTES || metric == METRIC_FUNCTION_BALANCE)) {
            cell.detail ^= DETAIL_AFTER_PEAK;
            vec_push(&moved, cell);
        } else {
            cells->items[kept++] = cell;
        }
    }
    cells->count = kept;
    if (moved.count)
        cells_continue(cells, &moved, catalog);
}

void cells_merge(cell_vec *earlier, const cell_vec *later, const struct catalog *catalog)
{
    struct heap_change first = cells_measure_heap(earlier, catalog);
    struct heap_change second = cells_measure_heap(later, catalog);
    AUTO_FREE cell_vec copy = {0};

    vec_append(&copy, later->items, later->count);
    if (cells_add(first.to_end_bytes, second.to_peak_bytes) > first.to_peak_bytes)
        move_growth(earlier, false, catalog);
    else
        move_growth(&copy, true, catalog);
    cells_continue(earlier, &copy, catalog);
}

void cells_coarsen(cell_vec *cells, uint64_t resolution_ms, const struct catalog *catalog)
{
    vec_for_each (struct cell, cell, cells)
        if ((cell->detail & ~DETAIL_AFTER_PEAK) && kind_of(*cell, catalog) == KIND_SUM)
            cell->detail = (cell->detail & DETAIL_AFTER_PEAK) |
                           (cells_round_birth_ms(cells_birth_ms(*cell, 0), resolution_ms) + 1);
    fold_sorted(cells, resolution_ms, catalog);
}

void cells_trim(cell_vec *cells)
{
    cells->items = memory_resize(cells->items, cells->count, sizeof *cells->items);
    cells->capacity = cells->count;
}
