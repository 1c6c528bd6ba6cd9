/* The views of live allocations: all of them by stack, and what looks like a leak by site. */
#include "query/memory/leaks.h"
#include "query/resources/overview.h"
#include "query/table/table.h"

/* The table's ids lead from a series to its row. */
static void add_rows(const struct query_engine *engine, struct table *table)
{
    if (overview_lacks(engine->profile, engine->query.metric))
        return;
    for (size_t i = 0; i < table->holdings.count; i++) {
        const struct live_sum *sum = &table->holdings.items[i];

        if (sum->count || sum->bytes) {
            vec_push(&table->rows, live_sum_row(sum, engine));
            vec_last(&table->rows).id = (uint32_t)i + 1;
        }
    }
}

static void build_outstanding(const struct query_engine *engine, struct table *table)
{
    live_sums_gather(engine, LIVE_BY_STACK, &table->holdings, &table->ids);
    live_sums_measure_ages(engine, &table->holdings, &table->ids);
    add_rows(engine, table);
}

static void build_leaks(const struct query_engine *engine, struct table *table)
{
    leaks_find(engine, &table->holdings, &table->ids);
    add_rows(engine, table);
}

static void mark_leaks(const struct query_engine *engine, const struct table *table,
                       struct row_marks *marks)
{
    uint64_t *bits = table_mark_ids(marks, table->holdings.count + 1);

    marks->is_of_any_metric = true;
    vec_resize(&marks->by_series, table->ids.count);
    for (uint32_t id = 1; id < table->ids.count; id++)
        if (live_sum_is_measured_by(catalog_series(&engine->profile->catalog, id)->metric))
            marks->by_series.items[id] = bits[table->ids.items[id]];
    free(bits);
}

static int64_t measure_leak(const struct row *row, enum metric_id metric)
{
    (void)metric;
    return row->total;
}

static struct datum get_shown_kind(const struct row *row)
{
    const struct live_sum *sum = row->holding;

    return (struct datum){.text = sum->has_exited && sum->kind == LIVE_HEAP
                                      ? "exited"
                                      : live_sum_kind_name(sum->kind)};
}

static struct datum get_exited(const struct row *row)
{
    return (struct datum){.number = row->holding->has_exited};
}

static struct datum get_oldest(const struct row *row)
{
    return (struct datum){.number = row->holding->oldest_ns, .is_missing = !row->holding->has_ages};
}

static struct datum get_mean_age(const struct row *row)
{
    return (struct datum){.number = row->holding->mean_age_ns,
                          .is_missing = !row->holding->has_ages};
}

static struct datum get_leaf(const struct row *row)
{
    return (struct datum){.text = row->holding->leaf_name};
}

static struct datum get_wrapper(const struct row *row)
{
    return (struct datum){
        .text = row->holding->leaf == row->holding->site ? "" : row->holding->leaf_name};
}

static struct datum get_caller(const struct row *row)
{
    return (struct datum){.text = row->holding->caller_name};
}

static struct datum get_rate(const struct row *row)
{
    return (struct datum){.number =
                              (int64_t)MIN(live_sum_rate_per_s(row->holding) * 1000 + 0.5, 1e18)};
}

static struct datum get_growth(const struct row *row)
{
    return (struct datum){.number = row->holding->growth};
}

static struct datum get_growing(const struct row *row)
{
    return (struct datum){.number = (int64_t)row->holding->growing_ns};
}

static const struct column column_shown_kind = {
    NULL,
    "KIND",
    "heap, mapping, fd or thread; runtime is the C library's own heap, and exited is heap that a "
    "process left",
    COLUMN_TEXT,
    get_shown_kind,
    false};
static const struct column column_exited = {
    .key = "exited", .type = COLUMN_FLAG, .get = get_exited};
static const struct column column_oldest = {
    "oldest_ns",     "OLDEST",   "the age of the oldest, from the start of its step of the history",
    COLUMN_DURATION, get_oldest, false};
static const struct column column_mean_age = {"mean_age_ns",   "MEAN AGE",   "their mean age",
                                              COLUMN_DURATION, get_mean_age, false};
static const struct column column_leaf = {.key = "function", .type = COLUMN_TEXT, .get = get_leaf};
static const struct column column_site = {
    "site",      "SITE",          "the first caller above allocation wrappers",
    COLUMN_TEXT, column_get_name, true};
static const struct column column_suspect = {
    "function",  "SUSPECT",       "the first caller above allocation wrappers",
    COLUMN_TEXT, column_get_name, true};
static const struct column column_wrapper = {
    "via", "VIA", "the wrapper that it went through", COLUMN_TEXT, get_wrapper, false};
static const struct column column_caller = {
    NULL,        "CALLER",   "the site's caller; each stack has a row of its own",
    COLUMN_TEXT, get_caller, false};
static const struct column column_growth_rate = {
    "rate", "GROWTH", "how fast it grows, without single jumps", COLUMN_GROWTH, get_rate, false};
static const struct column column_growth = {
    .key = "growth", .type = COLUMN_NUMBER, .get = get_growth};
static const struct column column_growing = {
    "duration_ns", "FOR", "how long that was seen to go on", COLUMN_DURATION, get_growing, false};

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
};
