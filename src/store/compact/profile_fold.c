#include "store/compact/profile_fold.h"

#include "store/compact/function_sums.h"
#include "store/compact/profile_coarsen.h"
#include "store/io_object.h"
#include "store/thread_state.h"

enum {
    FUNCTION_BYTES = 256, /* about what the sums of one take */
};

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

/* A folded wait keeps its state and its call, and I/O its operation. */
static uint32_t fold_object(struct catalog_copy *copy, struct series_def series)
{
    const struct object_def *object = catalog_object(copy->from, series.object);
    const char *state =
        thread_state_name(thread_state_find(catalog_string(copy->from, object->kind)));
    bool is_wait = series.metric == METRIC_WAIT || object->call;
    struct object_def folded = {.address = metric_get(series.metric)->has_operation
                                               ? object->address % IO_OBJECT_ADDRESSES
                                               : 0,
                                .kind = catalog_add_string(copy->to, is_wait ? state : "other"),
                                .flags = object->flags};

    folded.name = catalog_add_string(copy->to, MARKER_OTHER);
    folded.call = catalog_copy_entry(copy, TABLE_STRING, object->call);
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

/* One rebuilding of the catalog. */
struct fold {
    struct profile *profile;
    size_t budget_bytes;
    struct catalog catalog; /* the new one */
    struct catalog_copy copy;
    uint32_t *new_ids;  /* by series, as is the next */
    bool *is_summed;    /* its stack is lost, so its functions get its cells */
    bool *loses_thread; /* by thread */
    bool has_folded;
    struct function_sums sums;
};

static bool is_shown(enum metric_id cells)
{
    for (enum metric_id metric = 0; metric < METRIC_COUNT; metric++)
        if (metric_get(metric)->title && metric_includes(metric, cells))
            return metric_get(cells)->kind == KIND_SUM;
    return false;
}

static void fold_light_series(struct fold *fold, uint32_t id, const bool *shows_metric)
{
    const struct series_def *old = catalog_series(fold->copy.from, id);

    fold->new_ids[id] = fold_series(&fold->copy, id, fold->budget_bytes);
    fold->has_folded = true;
    if (!fold->new_ids[id])
        return;

    const struct series_def *new = catalog_series(&fold->catalog, fold->new_ids[id]);
    const struct stack_def *stack = catalog_stack(fold->copy.from, old->stack);
    const struct module_def *module =
        catalog_module(fold->copy.from, catalog_frame(fold->copy.from, stack->frame)->module);
    bool was_folded = !stack->parent && module->kind == MODULE_KIND_MARKER &&
                      !strcmp(catalog_string(fold->copy.from, module->path), MARKER_OTHER);

    fold->is_summed[id] = old->stack && shows_metric[old->metric] && !was_folded;
    fold->loses_thread[old->thread] |= memcmp(catalog_thread(fold->copy.from, old->thread),
                                              catalog_thread(&fold->catalog, new->thread),
                                              offsetof(struct thread_def, source)) != 0;
}

/* Returns, by stack, whether it has a frame whose name or lines may be yet to come. The caller
 * frees that. */
static bool *find_unsettled_stacks(const struct catalog *catalog)
{
    AUTO_FREE bool *has_lines =
        memory_zeroed(catalog_count(catalog, TABLE_MODULE), sizeof *has_lines);
    bool *is_unsettled = memory_zeroed(catalog_count(catalog, TABLE_STACK), sizeof *is_unsettled);

    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAME); id++)
        has_lines[catalog_frame(catalog, id)->module] |=
            catalog_frame(catalog, id)->rank == RANK_LINES;
    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_STACK); id++) {
        const struct stack_def *stack = catalog_stack(catalog, id);
        const struct frame_def *frame = catalog_frame(catalog, stack->frame);

        is_unsettled[id] = is_unsettled[stack->parent] ||
                           (catalog_module(catalog, frame->module)->kind != MODULE_KIND_MARKER &&
                            frame->rank < (has_lines[frame->module] ? RANK_LINES : RANK_RANGE));
    }
    return is_unsettled;
}

/* Until its symbols have come, a stack doesn't say which functions it has. The newest go first. */
static void keep_unsettled(struct fold *fold, const struct ranked *ranks)
{
    const struct catalog *old = fold->copy.from;
    size_t count = catalog_count(old, TABLE_SERIES);
    AUTO_FREE bool *is_unsettled = find_unsettled_stacks(old);
    AUTO_FREE bool *has_cells = memory_zeroed(count, sizeof *has_cells);

    for (size_t i = 0; i < count; i++)
        has_cells[ranks[i].series] = ranks[i].has_cells;
    for (uint32_t id = (uint32_t)count;
         --id && catalog_bytes(&fold->catalog) < fold->budget_bytes / 8;) {
        const struct series_def *series = catalog_series(old, id);

        if (has_cells[id] && is_unsettled[series->stack] &&
            !function_sums_has_metric(series->metric))
            fold->new_ids[id] = catalog_copy_entry(&fold->copy, TABLE_SERIES, id);
    }
}

/* The heaviest series stay whole. They get half the budget, less some room for the functions. */
static void choose_series(struct fold *fold)
{
    const struct catalog *old = fold->copy.from;
    AUTO_FREE struct ranked *ranks = rank_series(fold->profile);
    size_t whole_bytes =
        fold->budget_bytes / 2 -
        MIN(catalog_count(old, TABLE_STRING) * FUNCTION_BYTES, fold->budget_bytes / 4);
    bool shows_metric[METRIC_COUNT];

    for (enum metric_id metric = 0; metric < METRIC_COUNT; metric++)
        shows_metric[metric] = is_shown(metric);
    keep_unsettled(fold, ranks);
    for (size_t i = 0; i < catalog_count(old, TABLE_SERIES); i++) {
        uint32_t id = ranks[i].series;

        if (!ranks[i].has_cells || fold->new_ids[id] ||
            function_sums_has_metric(catalog_series(old, id)->metric))
            continue;
        if (catalog_bytes(&fold->catalog) < whole_bytes)
            fold->new_ids[id] = catalog_copy_entry(&fold->copy, TABLE_SERIES, id);
        else
            fold_light_series(fold, id, shows_metric);
    }
}

/* A cell of a stack becomes one for each of its functions, which can take fewer slices. */
static void sum_functions(struct fold *fold)
{
    struct profile *profile = fold->profile;
    size_t budget_bytes = fold->budget_bytes / 8 * 3;
    size_t max_cells = profile_history_budget_bytes(profile) / 2 / sizeof(struct cell);
    size_t spared_bytes = profile_history_budget_bytes(profile) / 4;

    fold->sums = (struct function_sums){
        .profile = profile, .is_folded = fold->is_summed, .loses_thread = fold->loses_thread};
    while (!function_sums_add_up(&fold->sums, budget_bytes,
                                 profile->slices.count > 1 ? max_cells : SIZE_MAX)) {
        spared_bytes /= 2;
        profile_coarsen_further(profile, spared_bytes);
    }
    if (!function_sums_define(&fold->sums, &fold->copy, budget_bytes))
        profile_warn(profile,
                     "there are too many functions for --max-memory, so the lightest of them lack "
                     "what was folded into " MARKER_OTHER);
}

/* `index` is as for function_sums_move_cells. */
static void renumber(struct fold *fold, size_t index, cell_vec *cells)
{
    size_t kept = 0;

    vec_for_each_value (struct cell, cell, cells) {
        cell.series = fold->new_ids[cell.series];
        if (cell.series)
            cells->items[kept++] = cell;
    }
    cells->count = kept;
    function_sums_move_cells(&fold->sums, index, cells);
    cells_normalize(cells, &fold->catalog);
    cells_trim(cells);
}

static void replace_catalog(struct fold *fold)
{
    struct profile *profile = fold->profile;

    catalog_copy_reset(&fold->copy);
    catalog_free(&profile->catalog);
    profile->catalog = fold->catalog;
    renumber(fold, 0, &profile->carried);
    profile->settled_count = profile->carried.count;
    for (size_t i = 0; i < profile->slices.count; i++)
        renumber(fold, i + 1, &profile->slices.items[i].cells);
    profile->generation++;
    profile->renewed_bytes = catalog_bytes(&profile->catalog);
    profile_recount(profile);
}

void profile_fold(struct profile *profile, size_t budget_bytes)
{
    size_t count = catalog_count(&profile->catalog, TABLE_SERIES);
    struct fold fold = {.profile = profile,
                        .budget_bytes = budget_bytes,
                        .copy = {.from = &profile->catalog, .to = &fold.catalog},
                        .new_ids = memory_zeroed(count, sizeof(uint32_t)),
                        .is_summed = memory_zeroed(count, sizeof(bool)),
                        .loses_thread = memory_zeroed(
                            catalog_count(&profile->catalog, TABLE_THREAD), sizeof(bool))};

    catalog_init(&fold.catalog);
    choose_series(&fold);
    if (fold.has_folded)
        profile_warn(
            profile,
            "only Functions and Modules see inside the light stacks folded into " MARKER_OTHER
            " to stay under --max-memory, and filters and exports don't; raise it, or read less "
            "with --from and --to");
    sum_functions(&fold);
    replace_catalog(&fold);
    function_sums_free(&fold.sums);
    free(fold.new_ids);
    free(fold.is_summed);
    free(fold.loses_thread);
}
