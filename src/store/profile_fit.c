/* Keeps a profile under its memory cap. */
#include "store/profile.h"

#include "base/clock.h"
#include "store/catalog_copy.h"
#include "store/io_object.h"
#include "store/profile_carry.h"
#include "store/thread_state.h"
#include "store/tick_writer.h"

enum {
    MIN_GARBAGE_BYTES = 256 << 10,
};

/* Views, the reader's epoch and the copy that folding makes need the rest of the cap. */
static size_t history_budget_bytes(const struct profile *profile)
{
    return profile->cap_bytes / 4;
}

static size_t catalog_budget_bytes(const struct profile *profile)
{
    return profile->cap_bytes / 6;
}

static void trim(cell_vec *cells)
{
    cells->items = memory_resize(cells->items, cells->count, sizeof *cells->items);
    cells->capacity = cells->count;
}

/* Merges `count` slices into the first, pairwise, so that no cell is copied more than log(count)
 * times. */
static void merge_run(struct profile *profile, struct slice *run, size_t count)
{
    for (size_t stride = 1; stride < count; stride *= 2) {
        for (size_t i = 0; i + stride < count; i += stride * 2) {
            cells_merge(&run[i].cells, &run[i + stride].cells, &profile->catalog);
            vec_free(&run[i + stride].cells);
            run[i].end_ns = run[i + stride].end_ns;
        }
    }
    cells_coarsen(&run->cells, profile->resolution_ns / NS_PER_MS, &profile->catalog);
    trim(&run->cells);
}

/* The newest slices stay as they are, within a quarter of the budget. */
static size_t count_old_slices(const struct profile *profile)
{
    size_t count = profile->slices.count;
    size_t recent_bytes = 0;

    for (; count; count--) {
        recent_bytes +=
            sizeof(struct slice) * 2 + vec_bytes(&profile->slices.items[count - 1].cells);
        if (recent_bytes > history_budget_bytes(profile) / 4)
            break;
    }
    return count;
}

static void merge_old_slices(struct profile *profile)
{
    struct slice *slices = profile->slices.items;
    size_t old_count = count_old_slices(profile);
    size_t kept = 0;

    for (size_t first = 0, end; first < profile->slices.count; first = end) {
        uint64_t bucket = slices[first].start_ns / profile->resolution_ns;

        for (end = first + 1; end < old_count; end++)
            if (slices[end].start_ns / profile->resolution_ns != bucket)
                break;
        if (first < old_count)
            merge_run(profile, &slices[first], end - first);
        slices[kept++] = slices[first];
    }
    profile->slices.count = kept;
    profile_recount(profile);
}

/* Returns false if the history is too large even as a single slice. */
static bool coarsen(struct profile *profile)
{
    profile->resolution_ns = MAX(profile->resolution_ns, 2 * TICK_NS);
    for (;;) {
        merge_old_slices(profile);
        if (profile->history_bytes <= history_budget_bytes(profile) * 3 / 4)
            return true;
        if (profile->resolution_ns > profile->seen_end_ns)
            return false;
        profile->resolution_ns *= 2;
    }
}

struct ranked {
    double share; /* of its metric, so that metrics in different units compare */
    uint32_t series;
    bool has_cells;
};

static int compare_ranked(const void *left_item, const void *right_item)
{
    const struct ranked *left = left_item;
    const struct ranked *right = right_item;

    return left->share != right->share ? COMPARE(right->share, left->share)
                                       : COMPARE(right->series, left->series);
}

static void weigh(struct ranked *ranks, double *metric_weights, const cell_vec *cells,
                  const struct catalog *catalog)
{
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        double weight = cell.value < 0 ? -(double)cell.value : (double)cell.value;

        ranks[cell.series].share += weight;
        ranks[cell.series].has_cells = true;
        metric_weights[catalog_series(catalog, cell.series)->metric] += weight;
    }
}

/* Returns every series, the heaviest first. */
static struct ranked *rank_series(const struct profile *profile)
{
    size_t count = catalog_count(&profile->catalog, TABLE_SERIES);
    struct ranked *ranks = memory_zeroed(count, sizeof *ranks);
    double metric_weights[METRIC_COUNT] = {0};

    weigh(ranks, metric_weights, &profile->carried, &profile->catalog);
    for (size_t i = 0; i < profile->slices.count; i++)
        weigh(ranks, metric_weights, &profile->slices.items[i].cells, &profile->catalog);
    for (uint32_t id = 0; id < count; id++) {
        ranks[id].series = id;
        ranks[id].share /= metric_weights[catalog_series(&profile->catalog, id)->metric] + 1;
    }
    qsort(ranks, count, sizeof *ranks, compare_ranked);
    return ranks;
}

/* A folded wait keeps its state, and I/O its operation. */
static uint32_t fold_object(struct catalog_copy *copy, struct series_def series)
{
    const struct object_def *object = catalog_object(copy->from, series.object);
    const char *state =
        thread_state_name(thread_state_find(catalog_string(copy->from, object->kind)));
    bool is_io = metric_is_of_io(series.metric) || series.metric == METRIC_LOCK_IO;
    struct object_def folded = {
        .address = is_io ? object->address % IO_OBJECT_ADDRESSES : 0,
        .kind = catalog_add_string(copy->to, series.metric == METRIC_WAIT ? state : "other")};

    folded.name = catalog_add_string(copy->to, MARKER_OTHER);
    return catalog_intern(copy->to, TABLE_OBJECT, &folded);
}

/* The series that takes a light one's cells, or 0 for kinds that can't be added together. As the
 * catalog fills, it admits no more threads, and then no more series of those that it has. */
static uint32_t fold_series(struct catalog_copy *copy, uint32_t id, size_t budget_bytes)
{
    size_t used_bytes = catalog_bytes(copy->to);
    struct series_def series = *catalog_series(copy->from, id);
    enum metric_kind kind = metric_get(series.metric)->kind;

    if ((!series.thread && !series.stack && !series.object) || series.metric == METRIC_MARK)
        return catalog_copy_entry(copy, TABLE_SERIES, id);
    if (kind == KIND_LEVEL || kind == KIND_SPAN)
        return 0;
    if (series.stack)
        series.stack =
            catalog_add_stack(copy->to, 0, catalog_add_marker_frame(copy->to, MARKER_OTHER));
    series.object = series.object || series.metric == METRIC_WAIT ? fold_object(copy, series) : 0;
    if (!series.thread)
        return catalog_intern(copy->to, TABLE_SERIES, &series);
    series.thread =
        used_bytes < budget_bytes * 5 / 8
            ? catalog_copy_entry(copy, TABLE_THREAD, series.thread)
            : catalog_find(copy->to, TABLE_THREAD, catalog_thread(copy->from, series.thread));
    if (!series.thread ||
        (used_bytes >= budget_bytes * 3 / 4 && !catalog_find(copy->to, TABLE_SERIES, &series)))
        series.thread = catalog_add_other_thread(copy->to);
    return catalog_intern(copy->to, TABLE_SERIES, &series);
}

static void renumber(cell_vec *cells, const uint32_t *new_ids, const struct catalog *catalog)
{
    size_t kept = 0;

    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];

        cell.series = new_ids[cell.series];
        if (cell.series)
            cells->items[kept++] = cell;
    }
    cells->count = kept;
    cells_normalize(cells, catalog);
    trim(cells);
}

/* Rebuilds the catalog from the heaviest series, up to half the budget. */
static void fold(struct profile *profile, size_t budget_bytes)
{
    struct ranked *ranks = rank_series(profile);
    struct catalog old = profile->catalog;
    struct catalog_copy copy = {.from = &old, .to = &profile->catalog};
    size_t count = catalog_count(&old, TABLE_SERIES);
    uint32_t *new_ids = memory_zeroed(count, sizeof *new_ids);
    bool has_folded = false;

    catalog_init(&profile->catalog);
    for (size_t i = 0; i < count; i++) {
        if (!ranks[i].has_cells)
            continue;

        uint32_t id = ranks[i].series;
        bool is_kept = catalog_bytes(&profile->catalog) < budget_bytes / 2;

        new_ids[id] = is_kept ? catalog_copy_entry(&copy, TABLE_SERIES, id)
                              : fold_series(&copy, id, budget_bytes);
        has_folded |= !is_kept;
    }
    catalog_copy_reset(&copy);
    catalog_free(&old);
    free(ranks);

    renumber(&profile->carried, new_ids, &profile->catalog);
    profile->settled_count = profile->carried.count;
    for (size_t i = 0; i < profile->slices.count; i++)
        renumber(&profile->slices.items[i].cells, new_ids, &profile->catalog);
    free(new_ids);
    profile->generation++;
    profile->renewed_bytes = catalog_bytes(&profile->catalog);
    profile_recount(profile);
    if (has_folded && !profile->is_tally)
        session_add_warning(&profile->session,
                            "the lightest stacks were folded into " MARKER_OTHER
                            " to stay under --max-memory, so rows, --filter and --thread can miss "
                            "time; raise it, or narrow with --from and --to");
}

/* A table that doubles can take a fold past its aim, which must not bring on another at once. */
void profile_fit(struct profile *profile)
{
    if (catalog_bytes(&profile->catalog) >
        MAX(catalog_budget_bytes(profile),
            MIN(profile->renewed_bytes, catalog_budget_bytes(profile)) * 5 / 4))
        fold(profile, catalog_budget_bytes(profile));
    if (profile->history_bytes <= history_budget_bytes(profile))
        return;
    if (!profile->is_tally)
        session_add_warning(&profile->session,
                            "old history was merged into longer steps to stay under --max-memory; "
                            "totals are intact, and --from and --to read a range in full");
    if (!coarsen(profile))
        fold(profile, catalog_budget_bytes(profile));
}

/* What exited processes left would otherwise pile up for good. */
static void carry_slice(struct profile *profile, struct slice *slice)
{
    size_t kept = 0;

    for (size_t i = 0; i < slice->cells.count; i++) {
        uint32_t metric = catalog_series(&profile->catalog, slice->cells.items[i].series)->metric;

        if (metric_carries_over(metric) && metric != METRIC_LEFT_BYTES &&
            metric != METRIC_LEFT_COUNT)
            slice->cells.items[kept++] = slice->cells.items[i];
    }
    slice->cells.count = kept;
    profile_carry(profile, slice->start_ns / NS_PER_MS, &slice->cells);
    vec_free(&slice->cells);
}

void profile_forget_before(struct profile *profile, uint64_t time_ns)
{
    size_t count = profile_slice_at(profile, time_ns);

    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        carry_slice(profile, &profile->slices.items[i]);
    profile->slices.count -= count;
    memmove(profile->slices.items, profile->slices.items + count,
            profile->slices.count * sizeof *profile->slices.items);
    profile_carry_settle(profile);
    if (catalog_bytes(&profile->catalog) > profile->renewed_bytes * 3 / 2 + MIN_GARBAGE_BYTES)
        fold(profile, SIZE_MAX / 8);
    else
        profile_recount(profile);
}
