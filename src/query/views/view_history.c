/* The view by time. */

#include "query/views/views.h"

/* The shortest of 0.1, 0.2, 0.5, 1, 2, 5 s and so on that gives few enough steps. */
static uint64_t choose_step_ns(uint64_t duration_ns, size_t max_steps)
{
    static const unsigned factors[] = {1, 2, 5};
    uint64_t decade_ns = TICK_NS;

    for (size_t i = 0; max_steps; i = (i + 1) % ARRAY_COUNT(factors)) {
        if (duration_ns / (decade_ns * factors[i]) < max_steps)
            return decade_ns * factors[i];
        decade_ns *= i + 1 == ARRAY_COUNT(factors) ? 10 : 1;
    }
    return 1;
}

static int64_t combine(const struct metric *metric, int64_t earlier, int64_t later)
{
    return metric->is_peak      ? MAX(earlier, later)
           : metric->is_balance ? later
                                : cells_add(earlier, later);
}

/* A row's data is the time of its step. */
static void build_history(const struct query_engine *engine, struct table *table)
{
    const struct query *query = &engine->query;
    const struct profile *profile = engine->profile;
    struct time_range covered = profile_covered(profile, query->range);
    const struct metric *metric = metric_get(query->metric);
    uint64_t step_ns = choose_step_ns(covered.to_ns - covered.from_ns, table->limit);
    size_t first = profile_slice_at(profile, query->range.from_ns);
    size_t end = profile_slice_at(profile, query->range.to_ns);
    struct query_reader reader = query_start_reading(engine, query->metric);
    struct time_range *steps = table->data = memory_zeroed(end + 1, sizeof *steps);

    for (size_t i = metric->is_balance ? 0 : first; i < end; i++) {
        const struct slice *slice = &profile->slices.items[i];
        int64_t value = query_read_slice(&reader, slice);

        if (i < first)
            continue;

        uint64_t key = (slice->start_ns - profile->slices.items[first].start_ns) / step_ns;

        if (!table->rows.count || vec_last(&table->rows).key != key) {
            steps[table->rows.count].from_ns = slice->start_ns;
            vec_push(&table->rows, table_plain_row(key, ""));
        }

        struct row *row = &vec_last(&table->rows);

        steps[table->rows.count - 1].to_ns = slice->end_ns;
        row->data = &steps[table->rows.count - 1];
        row->self = row->total = combine(metric, row->total, value);
    }
}

COLUMN_GETTER(get_start_ns, .number = (int64_t)((const struct time_range *)row->data)->from_ns)
COLUMN_GETTER(get_end_ns, .number = (int64_t)((const struct time_range *)row->data)->to_ns)

static char *format_rate(const struct row *row, const struct scale *scale)
{
    const struct time_range *step = row->data;

    return column_format_rate(row->total, scale->unit, step->to_ns - step->from_ns);
}

static const struct column column_start = {
    "start_ns", "FROM", "seconds since the recording began", COLUMN_TIME, get_start_ns, NULL};
static const struct column column_end = {"end_ns",    "TO",       "where the step ends",
                                         COLUMN_TIME, get_end_ns, NULL};
static const struct column column_value = {
    "value", "VALUE", "the amount in that step", COLUMN_AMOUNT, column_get_total, NULL};
static const struct column column_rate = {
    NULL,        "RATE",           "that amount per second; for time, 100% is one core or thread",
    COLUMN_RATE, column_get_total, format_rate};

const struct view view_history = {
    .name = "history",
    .title = "History",
    .subject = "time",
    .has_no_stacks = true,
    .shown = {&column_start, &column_end, &column_value, &column_rate},
    .exported = {&column_start, &column_end, &column_value},
    .build = build_history,
    .pane = PANE_HISTORY,
    .time = TIME_ALL,
    .enter = {ENTER_VIEW, .view = &view_stacks},
    .hinted_keys = "+",
};
