#include "store/compact/function_sums.h"

#include <math.h>

#include "store/thread_state.h"

enum {
    SUM_BYTES = 128, /* about what one takes in a catalog, where functions have several */
};

struct summed_function {
    uint32_t frame; /* any that has it */
    uint32_t inline_depth;
    uint64_t visit; /* the last walk that met it */
};

struct function_sum {
    uint64_t role;
    uint32_t function;
    uint32_t thread;
    /* Not part of the key: */
    int64_t values[2]; /* in the present slice, before and after the heap's peak */
    double bulk;
    uint32_t series;
    bool is_touched;
};

static uint64_t pack(struct function_role role)
{
    return role.metric | (uint64_t)role.state << 8 | (uint64_t)role.inline_depth << 16 |
           (uint64_t)role.is_leaf << 24 | (uint64_t)role.counts_module << 32;
}

static struct function_role unpack(uint64_t bits)
{
    return (struct function_role){(uint8_t)bits, (uint8_t)(bits >> 8), (uint8_t)(bits >> 16),
                                  bits >> 24 & 1, bits >> 32 & 1};
}

bool function_sums_role(const struct catalog *catalog, const struct series_def *series,
                        struct function_role *role)
{
    if (!function_sums_has_metric(series->metric))
        return false;
    *role = unpack(catalog_object(catalog, series->object)->address);
    return series->stack && role->metric < METRIC_COUNT && role->state < STATE_COUNT;
}

static void forget_sums(struct function_sums *sums)
{
    for (size_t i = 0; i < sums->cells.count; i++)
        vec_free(&sums->cells.items[i]);
    vec_free(&sums->cells);
    vec_free(&sums->sums);
    vec_free(&sums->touched);
    id_index_free(&sums->sum_index);
    sums->cell_count = 0;
}

void function_sums_free(struct function_sums *sums)
{
    forget_sums(sums);
    vec_free(&sums->functions);
    map_free(&sums->function_ids);
    vec_free(&sums->chain_starts);
    vec_free(&sums->chains);
    vec_free(&sums->module_visits);
}

static void add_to_chain(struct function_sums *sums, uint64_t key, uint32_t frame, uint32_t depth)
{
    if (!map_get(&sums->function_ids, key)) {
        map_put(&sums->function_ids, key, sums->functions.count);
        vec_push(&sums->functions, (struct summed_function){frame, depth, 0});
    }
    vec_push(&sums->chains, (uint32_t)map_get(&sums->function_ids, key));
}

/* Functions are told apart as the call tree does it: by name and module, and where there is no
 * name, by the place in a file. The result lasts until the next call. */
static const uint32_t *chain_of(struct function_sums *sums, uint32_t id)
{
    const struct catalog *catalog = &sums->profile->catalog;
    const struct frame_def *frame = catalog_frame(catalog, id);
    uint64_t module_key = (uint64_t)frame->module << 32;

    if (!sums->chain_starts.items[id]) {
        bool is_in_file = catalog_module(catalog, frame->module)->kind <= MODULE_KIND_UNREADABLE;

        sums->chain_starts.items[id] = (uint32_t)sums->chains.count;
        if (!frame->location)
            add_to_chain(sums, is_in_file ? UINT64_C(1) << 63 | id : module_key, id, 0);
        for (uint32_t next = frame->location; next;) {
            const struct location_def *location = catalog_location(catalog, next);

            add_to_chain(sums, hash_mix(module_key | location->function, location->defined_in), id,
                         location->depth - 1);
            next = location->caller;
        }
        vec_push(&sums->chains, 0);
    }
    return &sums->chains.items[sums->chain_starts.items[id]];
}

static void add_cell(struct function_sums *sums, struct function_role role, uint32_t function,
                     uint32_t thread, struct cell cell)
{
    role.inline_depth = (uint8_t)sums->functions.items[function].inline_depth;

    struct function_sum key = {
        .role = pack(role),
        .function = function,
        .thread = sums->ignores_threads || sums->loses_thread[thread] ? 0 : thread};
    uint32_t id = id_index_intern(&sums->sum_index, sums->sums.items, sizeof key, &key,
                                  offsetof(struct function_sum, values), sums->sums.count);

    if (id == sums->sums.count)
        vec_push(&sums->sums, key);

    struct function_sum *sum = &sums->sums.items[id];
    int64_t *value = &sum->values[role.metric == METRIC_GROWTH_BYTES && cells_is_after_peak(cell)];

    if (!sum->is_touched)
        vec_push(&sums->touched, id);
    sum->is_touched = true;
    cells_add_to(value, cell.value);
}

static enum thread_state state_of(const struct catalog *catalog, const struct series_def *series)
{
    if (series->metric == METRIC_WAIT)
        return thread_state_find(
            catalog_string(catalog, catalog_object(catalog, series->object)->kind));
    return series->metric == METRIC_CPU ? STATE_RUNNING : STATE_UNKNOWN;
}

/* Each function and each module counts once, however often the stack has it. */
static void add_stack(struct function_sums *sums, const struct series_def *series, struct cell cell)
{
    const struct catalog *catalog = &sums->profile->catalog;
    struct function_role role = {.metric = (uint8_t)series->metric,
                                 .state = (uint8_t)state_of(catalog, series),
                                 .is_leaf = true};

    sums->visit++;
    for (uint32_t stack = series->stack; stack; stack = catalog_stack(catalog, stack)->parent) {
        uint32_t frame = catalog_stack(catalog, stack)->frame;
        uint64_t *module_visit = &sums->module_visits.items[catalog_frame(catalog, frame)->module];

        for (const uint32_t *function = chain_of(sums, frame); *function; function++) {
            if (sums->functions.items[*function].visit == sums->visit)
                continue;
            role.counts_module = *module_visit != sums->visit;
            sums->functions.items[*function].visit = *module_visit = sums->visit;
            add_cell(sums, role, *function, series->thread, cell);
            role.is_leaf = false;
        }
    }
}

static void add_earlier_sum(struct function_sums *sums, const struct series_def *series,
                            struct function_role role, struct cell cell)
{
    const uint32_t *chain =
        chain_of(sums, catalog_stack(&sums->profile->catalog, series->stack)->frame);
    size_t count = 0;

    while (chain[count])
        count++;
    add_cell(sums, role, chain[count - 1 - MIN(role.inline_depth, count - 1)], series->thread,
             cell);
}

static bool carries_over(const struct function_sum *sum)
{
    return metric_carries_over(unpack(sum->role).metric);
}

/* Every balance states the same birth, so that gains and losses cancel when they are carried. */
static void close_slice(struct function_sums *sums)
{
    cell_vec cells = {0};

    for (size_t i = 0; i < sums->touched.count; i++) {
        struct function_sum *sum = &sums->sums.items[sums->touched.items[i]];

        for (size_t side = 0; side < ARRAY_COUNT(sum->values); side++) {
            if (sum->values[side])
                vec_push(&cells, (struct cell){sums->touched.items[i],
                                               carries_over(sum) | (side ? DETAIL_AFTER_PEAK : 0),
                                               sum->values[side]});
            sum->bulk += fabs((double)sum->values[side]);
            sum->values[side] = 0;
        }
        sum->is_touched = false;
    }
    sums->touched.count = 0;
    sums->cell_count += cells.capacity;
    vec_push(&sums->cells, cells);
}

/* Returns false as soon as there are too many sums. */
static bool add_slice(struct function_sums *sums, const cell_vec *cells, size_t max_sums)
{
    const struct catalog *catalog = &sums->profile->catalog;
    struct function_role role;

    for (size_t i = 0; i < cells->count; i++) {
        const struct series_def *series = catalog_series(catalog, cells->items[i].series);

        if (sums->is_folded[cells->items[i].series])
            add_stack(sums, series, cells->items[i]);
        else if (function_sums_role(catalog, series, &role))
            add_earlier_sum(sums, series, role, cells->items[i]);
        if (!sums->ignores_threads && sums->sums.count > max_sums)
            return false;
    }
    close_slice(sums);
    return true;
}

bool function_sums_add_up(struct function_sums *sums, size_t budget_bytes, size_t max_cells)
{
    const struct profile *profile = sums->profile;

    forget_sums(sums);
    vec_resize(&sums->sums, 1);
    vec_resize(&sums->functions, MAX(sums->functions.count, 1));
    vec_resize(&sums->chains, MAX(sums->chains.count, 1));
    vec_resize(&sums->chain_starts, catalog_count(&profile->catalog, TABLE_FRAME));
    vec_resize(&sums->module_visits, catalog_count(&profile->catalog, TABLE_MODULE));
    for (size_t i = 0; i <= profile->slices.count; i++) {
        if (!add_slice(sums, i ? &profile->slices.items[i - 1].cells : &profile->carried,
                       budget_bytes / SUM_BYTES)) {
            sums->ignores_threads = true;
            return function_sums_add_up(sums, budget_bytes, max_cells);
        }
        if (sums->cell_count > max_cells)
            return false;
    }
    return true;
}

static uint32_t define(const struct function_sums *sums, const struct function_sum *sum,
                       struct catalog_copy *copy)
{
    uint32_t frame = sums->functions.items[sum->function].frame;
    struct series_def series = {.metric = carries_over(sum) ? METRIC_FUNCTION_BALANCE
                                                            : METRIC_FUNCTION_SUM,
                                .thread = catalog_copy_entry(copy, TABLE_THREAD, sum->thread)};

    series.stack = catalog_add_stack(copy->to, 0, catalog_copy_entry(copy, TABLE_FRAME, frame));
    series.object =
        catalog_intern(copy->to, TABLE_OBJECT, &(struct object_def){.address = sum->role});
    return catalog_intern(copy->to, TABLE_SERIES, &series);
}

static int compare_bulks(const void *left_item, const void *right_item)
{
    const struct function_sum *left = *(struct function_sum *const *)left_item;
    const struct function_sum *right = *(struct function_sum *const *)right_item;

    return left->bulk != right->bulk ? COMPARE(right->bulk, left->bulk) : COMPARE(left, right);
}

/* Returns them by their share of their metric, the heaviest first. The caller frees that. */
static struct function_sum **rank(struct function_sums *sums)
{
    struct function_sum **order = memory_zeroed(sums->sums.count, sizeof *order);
    double metric_bulks[METRIC_COUNT] = {0};

    for (size_t id = 0; id < sums->sums.count; id++) {
        order[id] = &sums->sums.items[id];
        if (unpack(order[id]->role).is_leaf)
            metric_bulks[unpack(order[id]->role).metric] += order[id]->bulk;
    }
    for (size_t id = 0; id < sums->sums.count; id++)
        order[id]->bulk /= metric_bulks[unpack(order[id]->role).metric] + 1;
    qsort(order, sums->sums.count, sizeof *order, compare_bulks);
    return order;
}

/* The real catalog grows by doubling, which says little of the sums' size. One of their own does.
 */
bool function_sums_define(struct function_sums *sums, struct catalog_copy *copy,
                          size_t budget_bytes)
{
    AUTO_FREE struct function_sum **order = rank(sums);
    struct catalog alone;
    struct catalog_copy trial = {.from = copy->from, .to = &alone};
    bool fits = true;

    catalog_init(&alone);
    for (size_t i = 0; fits && i < sums->sums.count && order[i]->bulk > 0; i++) {
        define(sums, order[i], &trial);
        fits = catalog_bytes(&alone) <= budget_bytes;
        order[i]->series = fits ? define(sums, order[i], copy) : 0;
    }
    catalog_copy_reset(&trial);
    catalog_free(&alone);
    return fits;
}

void function_sums_move_cells(struct function_sums *sums, size_t index, cell_vec *cells)
{
    cell_vec *own = &sums->cells.items[index];

    vec_for_each_value (struct cell, cell, own) {
        cell.series = sums->sums.items[cell.series].series;
        if (cell.series)
            vec_push(cells, cell);
    }
    vec_free(own);
}
