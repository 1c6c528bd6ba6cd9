#include "store/cells.h"

static enum metric_id metric_of(struct cell cell, const struct catalog *catalog)
{
    return catalog_series(catalog, cell.series)->metric;
}

static enum metric_kind kind_of(struct cell cell, const struct catalog *catalog)
{
    return metric_get(metric_of(cell, catalog))->kind;
}

int64_t cells_sum(const cell_vec *cells, enum metric_id metric, const struct catalog *catalog)
{
    int64_t sum = 0;

    for (size_t i = 0; i < cells->count; i++)
        if (metric_of(cells->items[i], catalog) == metric)
            sum = cells_add(sum, cells->items[i].value);
    return sum;
}

/* Eight buckets for each power of two, so that a bucket is at most an eighth of its start wide. */
uint64_t cells_bucket_of(uint64_t value)
{
    if (value < 8)
        return value;

    unsigned shift = 60 - (unsigned)__builtin_clzll(value);

    return (uint64_t)shift * 8 + (value >> shift);
}

void cells_observe(cell_vec *cells, uint32_t series, int64_t observation)
{
    vec_push(cells, (struct cell){series, cells_bucket_of((uint64_t)MAX(observation, 0)), 1});
    vec_push(cells, (struct cell){series, DETAIL_MINIMUM, observation});
    vec_push(cells, (struct cell){series, DETAIL_LARGEST, observation});
}

static uint64_t order_of(const struct cell *cell)
{
    return (uint64_t)cell->series << CELL_DETAIL_BITS | cell->detail;
}

static int compare_cells(const void *left, const void *right)
{
    return COMPARE(order_of(left), order_of(right));
}

static uint64_t span_end_ms(const struct cell *span)
{
    return span->detail + (uint64_t)span->value;
}

static void push_span(cell_vec *out, struct cell cell, uint64_t gap_ms)
{
    struct cell *last = &vec_last(out);

    if (cell.detail > span_end_ms(last) + gap_ms)
        out->items[out->count++] = cell;
    else if (span_end_ms(&cell) > span_end_ms(last))
        last->value = (int64_t)(span_end_ms(&cell) - last->detail);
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
        last->value = cells_add(last->value, cell.value);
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

struct peaks {
    int64_t height[METRIC_COUNT];
    bool is_present[METRIC_COUNT];
};

static struct peaks measure_peaks(const cell_vec *cells, const struct catalog *catalog)
{
    struct peaks peaks = {0};

    for (size_t i = 0; i < cells->count; i++) {
        enum metric_id metric = metric_of(cells->items[i], catalog);

        if (metric_get(metric)->kind == KIND_PEAK) {
            peaks.height[metric] = cells_add(peaks.height[metric], cells->items[i].value);
            peaks.is_present[metric] = true;
        }
    }
    return peaks;
}

/* Bit N of a mask leaves out that side's cells of metric N. */
static void merge(cell_vec *earlier, uint64_t earlier_mask, const cell_vec *later,
                  uint64_t later_mask, const struct catalog *catalog)
{
    cell_vec merged = {0};
    size_t i = 0;
    size_t j = 0;

    vec_reserve(&merged, earlier->count + later->count);
    while (i < earlier->count || j < later->count) {
        bool is_later =
            i == earlier->count ||
            (j < later->count && compare_cells(&later->items[j], &earlier->items[i]) < 0);
        struct cell cell = is_later ? later->items[j++] : earlier->items[i++];
        uint64_t mask = is_later ? later_mask : earlier_mask;

        if (!mask || !(mask >> metric_of(cell, catalog) & 1))
            push(&merged, cell, 0, catalog);
    }
    vec_free(earlier);
    *earlier = merged;
}

void cells_merge(cell_vec *earlier, const cell_vec *later, const struct catalog *catalog)
{
    struct peaks earlier_peaks = measure_peaks(earlier, catalog);
    struct peaks later_peaks = measure_peaks(later, catalog);
    uint64_t earlier_mask = 0;
    uint64_t later_mask = 0;

    _Static_assert(METRIC_COUNT <= 64, "a mask has a bit for each metric");
    for (enum metric_id metric = 0; metric < METRIC_COUNT; metric++) {
        if (!earlier_peaks.is_present[metric] || !later_peaks.is_present[metric])
            continue;
        if (later_peaks.height[metric] > earlier_peaks.height[metric])
            earlier_mask |= UINT64_C(1) << metric;
        else
            later_mask |= UINT64_C(1) << metric;
    }
    merge(earlier, earlier_mask, later, later_mask, catalog);
}

void cells_continue(cell_vec *cells, const cell_vec *more, const struct catalog *catalog)
{
    merge(cells, 0, more, 0, catalog);
}

void cells_coarsen(cell_vec *cells, uint64_t resolution_ms, const struct catalog *catalog)
{
    for (size_t i = 0; i < cells->count; i++) {
        struct cell *cell = &cells->items[i];

        if (cell->detail && kind_of(*cell, catalog) == KIND_SUM)
            cell->detail -= ((uint64_t)cell->detail - 1) % resolution_ms;
    }
    fold_sorted(cells, resolution_ms, catalog);
}
