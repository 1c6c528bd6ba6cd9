/* The view of leak suspects, by site. */
#include "base/short_name.h"
#include "query/memory/leaks/leaks.h"
#include "query/memory/live_rows.h"
#include "query/memory/parts.h"
#include "query/unseen/gap.h"

enum {
    WRAPPER_WIDTH = 40,
};

static void build_leaks(const struct query_engine *engine, struct table *table)
{
    struct leaks leaks = leaks_find(engine, &table->ids);
    struct time_range range = leaks.window.range;
    bool has_growth = leaks_is_notable(&leaks, leaks.unexplained - leaks.warm_up.growth);

    vec_for_each (const struct live_sum, sum, &leaks.suspects)
        has_growth |= sum->growth && live_sum_unit(sum) == UNIT_BYTES;
    if (leaks.has_rss && has_growth)
        vec_push(&leaks.suspects, (struct live_sum){.key = 1,
                                                    .kind = LIVE_UNEXPLAINED,
                                                    .leaf_name = "",
                                                    .growth = leaks.unexplained,
                                                    .growing_ns = range.to_ns - range.from_ns});
    live_rows_add(engine, table, leaks.suspects);
}

static void mark_leaks(const struct query_engine *engine, const struct table *table,
                       struct row_marks *marks)
{
    table_mark_by_ids(engine, table, marks);
    marks->is_of_any_metric = true;
    for (uint32_t id = 1; id < marks->by_series.count; id++)
        if (!table->ids.items[id] || !live_sum_is_measured_by(query_series(engine, id)->metric))
            marks->by_series.items[id] = 0;
}

static int64_t measure_leak(const struct row *row, enum metric_id metric)
{
    (void)metric;
    return live_rows_sum(row)->kind == LIVE_UNEXPLAINED ? live_rows_sum(row)->growth : row->total;
}

static const char *name_shape(enum growth_shape shape)
{
    static const char *const names[] = {
        [SHAPE_NONE] = "",     [SHAPE_STEADY] = "steady", [SHAPE_STEPS] = "steps",
        [SHAPE_ONCE] = "once", [SHAPE_ENDED] = "ended",   [SHAPE_WARM_UP] = "warm-up"};

    return names[shape];
}

static bool goes_on(const struct row *row)
{
    return live_rows_sum(row)->shape == SHAPE_STEADY || live_rows_sum(row)->shape == SHAPE_STEPS;
}

COLUMN_GETTER(get_wrapper, .text = live_rows_sum(row)->leaf == live_rows_sum(row)->site
                                       ? ""
                                       : live_rows_sum(row)->leaf_name)
COLUMN_GETTER(get_rate, .number = (int64_t)MAX(
                            MIN(live_sum_rate_per_s(live_rows_sum(row)) * 1000 + 0.5, 1e18), -1e18))
COLUMN_GETTER(get_growth, .number = live_rows_sum(row)->growth)
COLUMN_GETTER(get_growing, .number = (int64_t)live_rows_sum(row)->growing_ns)
COLUMN_GETTER(get_shown_growing, .number = (int64_t)live_rows_sum(row)->growing_ns,
              .is_missing = !goes_on(row))
COLUMN_GETTER(get_shape, .text = name_shape(live_rows_sum(row)->shape))

static char *format_growth(const struct row *row, const struct scale *scale)
{
    const struct live_sum *sum = row->data;

    return sum->growing_ns ? memory_format("%s%s", scale->is_estimate && !row->is_exact ? "~" : "",
                                           units_format(live_sum_unit(sum), sum->growth).text)
                           : memory_copy_text("");
}

static char *format_rate(const struct row *row, const struct scale *scale)
{
    const struct live_sum *sum = row->data;

    return goes_on(row) ? memory_format("%s%s", scale->is_estimate && !row->is_exact ? "~" : "",
                                        live_sum_format_rate(sum).text)
                        : memory_copy_text(name_shape(sum->shape));
}

static char *format_wrapper(const struct row *row, const struct scale *scale)
{
    (void)scale;
    return short_name(get_wrapper(row).text, WRAPPER_WIDTH, "...");
}

static const struct column column_growth = {
    "growth",      "GREW",     "by how much; the bytes of all rows add up to the growth of RSS",
    COLUMN_NUMBER, get_growth, format_growth};
static const struct column column_rate = {
    "rate",        "RATE",   "how fast on average; or once, or ended, if it has stopped",
    COLUMN_GROWTH, get_rate, format_rate};
static const struct column column_growing = {
    .key = "duration_ns", .type = COLUMN_DURATION, .get = get_growing};
static const struct column column_shown_growing = {
    NULL, "FOR", "how long that was seen to go on", COLUMN_SPARSE_DURATION, get_shown_growing,
    NULL};
static const struct column column_shape = {.key = "shape", .type = COLUMN_TEXT, .get = get_shape};
static const struct column column_suspect = {
    "function",  "SUSPECT",       "the first caller above allocation wrappers",
    COLUMN_NAME, column_get_name, NULL};
static const struct column column_wrapper = {
    "via", "VIA", "the wrapper that it went through", COLUMN_TEXT, get_wrapper, format_wrapper};

const struct view view_leaks = {
    .name = "leaks",
    .title = "Leaks",
    .metric = METRIC_LIVE_BYTES,
    .spare_metric = METRIC_RSS,
    .has_fixed_order = true,
    .emptiness = "No suspects: nothing has grown by enough to matter, apart from a start-up. It "
                 "takes two seconds to tell.",
    .aspects = ASPECT_LEAKS | ASPECT_RESIDENT,
    .shown = {&column_growth, &column_rate, &column_shown_growing, &column_held_bytes, &column_lost,
              &column_held_count, &column_trend, &column_short_kind, &column_suspect,
              &column_wrapper, &column_source},
    .optional = {&column_source, &column_shown_growing, &column_held_count, &column_wrapper,
                 &column_trend, &column_held_bytes},
    .exported = {&column_suspect, &column_kind, &column_rate, &column_growth, &column_growing,
                 &column_bytes, &column_held_count, &column_wrapper, &column_module, &column_file,
                 &column_line, &column_stack, &column_shape, &column_unreachable},
    .naming = {&column_kind, &column_suspect},
    .measure = measure_leak,
    .build = build_leaks,
    .mark = mark_leaks,
    .is_ranked = true,
    .time = TIME_UP_TO_END,
    .enter = {ENTER_VIEW, "stack", &view_origin, view_origin_find_subject},
    .hinted_keys = "R",
};
