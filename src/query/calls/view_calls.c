/* The view of instrumented functions: their counts and times side by side, whatever the metric. */
#include "query/views/views.h"

#define CALL_ERROR_NS 5.0 /* what may be left of the hooks' cost in each call */

struct call_sum {
    int64_t calls;
    int64_t self_ns;
    int64_t total_ns;
    int64_t longest_ns;
};

static struct call_sum *sum_of(const struct query_engine *engine, struct call_sum *sums,
                               uint32_t series)
{
    return &sums[engine->tree.nodes.items[engine->series_nodes.items[series]].function];
}

static void add_sums(const struct query_engine *engine, struct call_sum *sums)
{
    const struct call_tree *tree = &engine->tree;
    AUTO_FREE int64_t *totals_ns = memory_zeroed(tree->nodes.count, sizeof *totals_ns);

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        uint32_t metric = query_series(engine, id)->metric;
        int64_t value = query_kept_value(engine, id);
        struct call_sum *sum = sum_of(engine, sums, id);
        int64_t *total_ns = &totals_ns[engine->series_nodes.items[id]];

        if (metric == METRIC_CALL_COUNT) {
            cells_add_to(&sum->calls, value);
        } else if (metric == METRIC_CALL_TIME) {
            cells_add_to(&sum->self_ns, value);
            cells_add_to(total_ns, value);
        }
    }
    for (size_t id = tree->nodes.count - 1; id; id--) {
        const struct call_node *node = &tree->nodes.items[id];

        cells_add_to(&totals_ns[node->parent], totals_ns[id]);
        if (node->is_first_of_function)
            cells_add_to(&sums[node->function].total_ns, totals_ns[id]);
    }
}

static void find_longest(const struct query_engine *engine, struct call_sum *sums)
{
    const struct profile *profile = engine->profile;
    size_t end = profile_slice_at(profile, engine->query.range.to_ns);

    for (size_t i = profile_slice_at(profile, engine->query.range.from_ns); i < end; i++) {
        const cell_vec *cells = &profile->slices.items[i].cells;

        for (const struct cell *cell = cells->items; cell < cells->items + cells->count; cell++) {
            if (cell->detail == DETAIL_LARGEST && cell->series < engine->series_flags.count &&
                (engine->series_flags.items[cell->series] & KEPT) &&
                catalog_series(&profile->catalog, cell->series)->metric == METRIC_CALL_LONGEST) {
                struct call_sum *sum = sum_of(engine, sums, cell->series);

                sum->longest_ns = MAX(sum->longest_ns, cell->value);
            }
        }
    }
}

/* A marker that only leads to calls is none itself. */
static void build_calls(const struct query_engine *engine, struct table *table)
{
    struct call_sum *sums = table->data = memory_zeroed(engine->tree.functions.count, sizeof *sums);

    add_sums(engine, sums);
    find_longest(engine, sums);
    for (uint32_t id = 1; id < engine->tree.functions.count; id++) {
        struct row row = table_function_row(engine, id);

        row.data = &sums[id];
        row.self = sums[id].self_ns;
        row.total = sums[id].total_ns;
        if (sums[id].calls || row.self || (row.total && row.name[0] != '['))
            vec_push(&table->rows, row);
    }
}

static const struct call_sum *sum_in(const struct row *row)
{
    return row->data;
}

static int64_t measure(const struct row *row, enum metric_id metric)
{
    return metric == METRIC_CALL_COUNT ? sum_in(row)->calls : row->self;
}

static double measure_error(const struct row *row, enum metric_id metric)
{
    return metric == METRIC_CALL_TIME ? CALL_ERROR_NS * (double)sum_in(row)->calls : 0;
}

COLUMN_GETTER(get_calls, .number = sum_in(row)->calls)

/* The total can include calls that began before the range, or in a parent process. */
static struct datum get_mean(const struct row *row)
{
    const struct call_sum *sum = row->data;
    int64_t mean_ns = sum->calls > 0 ? row->total / sum->calls : 0;

    return (struct datum){.number = sum->longest_ns ? MIN(mean_ns, sum->longest_ns) : mean_ns,
                          .is_missing = sum->calls <= 0};
}

COLUMN_GETTER(get_longest, .number = sum_in(row)->longest_ns)

static const struct column column_self_time = {
    "self_ns",
    "SELF",
    "time in it and in whatever it calls that isn't instrumented; a call on a fiber ends when that "
    "is left, and one that _exit, exec or a signal cut off can lack its last 100 ms",
    COLUMN_DURATION,
    column_get_self,
    NULL};
static const struct column column_total_time = {
    "total_ns",
    "TOTAL",
    "time with all that it calls; recursion counts once, and in clang's code a destructor can "
    "count under the function that threw",
    COLUMN_DURATION,
    column_get_total,
    NULL};
static const struct column column_calls = {
    "calls", "CALLS", "the calls that began in the range", COLUMN_COUNT, get_calls, NULL};
static const struct column column_mean = {"mean_ns",       "MEAN",   "TOTAL for each of those",
                                          COLUMN_DURATION, get_mean, NULL};
static const struct column column_longest = {
    "max_ns",
    "MAX",
    "the longest call, even if it hasn't returned; that can lag by a tenth",
    COLUMN_DURATION,
    get_longest,
    NULL};

const struct view view_calls = {
    .name = "calls",
    .title = "Calls",
    .subject = "function",
    .metric = METRIC_CALL_TIME,
    .shown = {&column_self_time, &column_total_time, &column_calls, &column_mean, &column_longest,
              &column_trend, &column_function, &column_module},
    .optional = {&column_trend, &column_module},
    .exported = {&column_function, &column_module, &column_calls, &column_self_time,
                 &column_total_time, &column_mean, &column_longest},
    .naming = {&column_function, &column_module},
    .measure = measure,
    .measure_error = measure_error,
    .build = build_calls,
    .mark = view_code_mark,
};
