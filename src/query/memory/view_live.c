/* The views of live allocations: all of them by stack, and what looks like a leak by site. */
#include "query/memory/leaks.h"
#include "query/memory/parts.h"
#include "query/resources/overview.h"
#include "query/table/table.h"
#include "query/unseen/unseen.h"

/* A row goes by its site. */
static struct row make_row(const struct live_sum *sum, const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct row row = table_function_row(engine, engine->tree.nodes.items[sum->site].function);
    const struct location_def *location =
        catalog_location(catalog, call_tree_locate(&engine->tree, catalog, sum->stack, sum->site));

    row.key = sum->key;
    row.id = sum->id;
    row.file = catalog_string(catalog, location->file);
    row.line = location->line;
    row.total = sum->bytes;
    row.self = sum->count;
    row.data = sum;
    row.is_exact = sum->kind >= LIVE_MAPPING && !engine->has_drops;
    return row;
}

/* The table takes the sums. Its ids lead from a series to its row. */
static void add_rows(const struct query_engine *engine, struct table *table, live_sum_vec sums)
{
    table->data = sums.items;
    if (overview_lacks(engine->profile, engine->query.metric))
        return;
    for (size_t i = 0; i < sums.count; i++)
        if (sums.items[i].count || sums.items[i].bytes)
            vec_push(&table->rows, make_row(&sums.items[i], engine));
}

static void build_outstanding(const struct query_engine *engine, struct table *table)
{
    live_sum_vec sums = live_sums_gather(engine, LIVE_BY_STACK, &table->ids);

    live_sums_measure_ages(engine, &sums, &table->ids);
    add_rows(engine, table, sums);
}

static void build_leaks(const struct query_engine *engine, struct table *table)
{
    add_rows(engine, table, leaks_find(engine, &table->ids));
}

static void mark_leaks(const struct query_engine *engine, const struct table *table,
                       struct row_marks *marks)
{
    table_mark_by_ids(engine, table, marks);
    marks->is_of_any_metric = true;
    for (uint32_t id = 1; id < marks->by_series.count; id++)
        if (!live_sum_is_measured_by(query_series(engine, id)->metric))
            marks->by_series.items[id] = 0;
}

static int64_t measure_leak(const struct row *row, enum metric_id metric)
{
    (void)metric;
    return row->total;
}

static const struct live_sum *sum_of(const struct row *row)
{
    return row->data;
}

COLUMN_GETTER(get_kind, .text = live_sum_kind_name(sum_of(row)->kind))
COLUMN_GETTER(get_shown_bytes, .number = sum_of(row)->bytes,
              .is_missing = live_sum_unit(sum_of(row)) != UNIT_BYTES)
COLUMN_GETTER(get_stack, .number = sum_of(row)->leaf)
COLUMN_GETTER(get_shown_kind, .text = sum_of(row)->has_exited && sum_of(row)->kind == LIVE_HEAP
                                          ? "exited"
                                          : live_sum_kind_name(sum_of(row)->kind))
COLUMN_GETTER(get_exited, .number = sum_of(row)->has_exited)
COLUMN_GETTER(get_oldest, .number = sum_of(row)->oldest_ns, .is_missing = !sum_of(row)->has_ages)
COLUMN_GETTER(get_mean_age, .number = sum_of(row)->mean_age_ns,
              .is_missing = !sum_of(row)->has_ages)
COLUMN_GETTER(get_leaf, .text = sum_of(row)->leaf_name)
COLUMN_GETTER(get_wrapper,
              .text = sum_of(row)->leaf == sum_of(row)->site ? "" : sum_of(row)->leaf_name)
COLUMN_GETTER(get_caller, .text = sum_of(row)->caller_name)
COLUMN_GETTER(get_rate, .number = (int64_t)MIN(live_sum_rate_per_s(sum_of(row)) * 1000 + 0.5, 1e18))
COLUMN_GETTER(get_growth, .number = sum_of(row)->growth)
COLUMN_GETTER(get_growing, .number = (int64_t)sum_of(row)->growing_ns)

static char *format_growth(const struct row *row, const struct scale *scale)
{
    return memory_format("%s%s", scale->is_estimate && !row->is_exact ? "~" : "",
                         live_sum_format_rate(row->data).text);
}

static const struct column column_kind = {"kind",      "KIND",   "heap, mapping, fd or thread",
                                          COLUMN_TEXT, get_kind, NULL};
static const struct column column_bytes = {
    .key = "bytes", .type = COLUMN_BYTES, .get = column_get_total};
static const struct column column_held_bytes = {
    NULL, "BYTES", "how much is held, at the size requested", COLUMN_BYTES, get_shown_bytes, NULL};
static const struct column column_held_count = {
    "count",      "COUNT",         "how many blocks, mappings, descriptors or threads are held",
    COLUMN_COUNT, column_get_self, NULL};
static const struct column column_stack = {.key = "stack", .type = COLUMN_STACK, .get = get_stack};
static const struct column column_shown_kind = {
    NULL,
    "KIND",
    "heap, mapping, fd or thread; runtime is the C library's own heap, and exited is heap that a "
    "process left",
    COLUMN_TEXT,
    get_shown_kind,
    NULL};
static const struct column column_exited = {
    .key = "exited", .type = COLUMN_FLAG, .get = get_exited};
static const struct column column_oldest = {
    "oldest_ns",     "OLDEST",   "the age of the oldest, from the start of its step of the history",
    COLUMN_DURATION, get_oldest, NULL};
static const struct column column_mean_age = {"mean_age_ns",   "MEAN AGE",   "their mean age",
                                              COLUMN_DURATION, get_mean_age, NULL};
static const struct column column_leaf = {.key = "function", .type = COLUMN_TEXT, .get = get_leaf};
static const struct column column_site = {
    "site",      "SITE",          "the first caller above allocation wrappers",
    COLUMN_NAME, column_get_name, NULL};
static const struct column column_suspect = {
    "function",  "SUSPECT",       "the first caller above allocation wrappers",
    COLUMN_NAME, column_get_name, NULL};
static const struct column column_wrapper = {
    "via", "VIA", "the wrapper that it went through", COLUMN_TEXT, get_wrapper, NULL};
static const struct column column_caller = {
    NULL,        "CALLER",   "the site's caller; each stack has a row of its own",
    COLUMN_TEXT, get_caller, NULL};
static const struct column column_growth_rate = {
    "rate",        "GROWTH", "how fast it grows, without single jumps",
    COLUMN_GROWTH, get_rate, format_growth};
static const struct column column_growth = {
    .key = "growth", .type = COLUMN_NUMBER, .get = get_growth};
static const struct column column_growing = {
    "duration_ns", "FOR", "how long that was seen to go on", COLUMN_DURATION, get_growing, NULL};

const struct view view_outstanding = {
    .name = "outstanding",
    .title = "Outstanding",
    .metric = METRIC_LIVE_BYTES,
    .emptiness = "Nothing is outstanding.",
    .shown = {&column_held_bytes, &column_held_count, &column_oldest, &column_mean_age,
              &column_shown_kind, &column_site, &column_caller, &column_source},
    .optional = {&column_source, &column_mean_age, &column_caller, &column_oldest},
    .exported = {&column_kind, &column_held_count, &column_bytes, &column_leaf, &column_site,
                 &column_file, &column_line, &column_oldest, &column_mean_age, &column_exited,
                 &column_stack},
    .naming = {&column_kind, &column_leaf, &column_site},
    .build = build_outstanding,
    .enter = {ENTER_VIEW, "stack", &view_origin, view_origin_find_subject},
};

const struct view view_leaks = {
    .name = "leaks",
    .title = "Leaks",
    .metric = METRIC_LIVE_BYTES,
    .has_fixed_order = true,
    .emptiness = "No suspects: nothing that is still held has grown steadily for two seconds or "
                 "more. For growth that has ended, or was freed at an exit, end the range earlier.",
    .aspects = ASPECT_LEAKS,
    .shown = {&column_growth_rate, &column_growing, &column_held_bytes, &column_held_count,
              &column_trend, &column_kind, &column_suspect, &column_wrapper, &column_source},
    .optional = {&column_source, &column_growing, &column_wrapper, &column_held_count,
                 &column_trend},
    .exported = {&column_suspect, &column_kind, &column_growth_rate, &column_growth,
                 &column_growing, &column_bytes, &column_held_count, &column_wrapper,
                 &column_module, &column_file, &column_line, &column_stack},
    .naming = {&column_kind, &column_suspect},
    .measure = measure_leak,
    .build = build_leaks,
    .mark = mark_leaks,
    .is_ranked = true,
    .time = TIME_UP_TO_END,
    .enter = {ENTER_VIEW, "stack", &view_origin, view_origin_find_subject},
};
