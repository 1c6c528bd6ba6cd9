/* The views of system calls: a row for each, and the stacks that make one. */
#include "query/syscalls/syscall_sums.h"
#include "query/table/outline.h"
#include "query/unseen/gap.h"
#include "query/views/views.h"

static const struct syscall_sum *sum_of(const struct row *row)
{
    return row->data;
}

/* The table's ids lead from a series to its row. Only the stacks of counted calls are estimates. */
static void build_syscalls(const struct query_engine *engine, struct table *table)
{
    syscall_sum_vec sums = syscall_sums_gather(engine, &table->ids);
    AUTO_FREE struct latencies *latencies =
        latencies_measure(engine, METRIC_SYSCALL_LATENCY, &table->ids, sums.count);

    table->data = sums.items;
    table->scale.is_estimate = !table->scale.is_total_exact;
    for (size_t i = 0; i < sums.count; i++) {
        struct row row = table_plain_row(sums.items[i].key, sums.items[i].name);

        sums.items[i].latencies = latencies[i];
        row.data = &sums.items[i];
        row.id = (uint32_t)i + 1;
        row.total = sums.items[i].time_ns;
        row.self = sums.items[i].calls;
        vec_push(&table->rows, row);
    }
}

static int64_t measure(const struct row *row, enum metric_id metric)
{
    return metric == METRIC_SYSCALL_COUNT ? row->self : row->total;
}

#define TIMED(name, value)                                                                         \
    COLUMN_GETTER(get_##name, .number = (value), .is_missing = !sum_of(row)->latencies.count)

COLUMN_GETTER(get_time, .number = row->total, .is_estimate = !sum_of(row)->is_counted)
COLUMN_GETTER(get_calls, .number = row->self, .is_missing = !sum_of(row)->is_counted)
TIMED(errors, sum_of(row)->errors)
TIMED(median, sum_of(row)->latencies.median_ns)
TIMED(p99, sum_of(row)->latencies.p99_ns)
TIMED(max, sum_of(row)->latencies.max_ns)

#define COLUMN(name, ...) static const struct column name##_column = {__VA_ARGS__, get_##name, NULL}

COLUMN(time, "time_ns", "TIME", "spent in it by all threads, running or blocked", COLUMN_DURATION);
COLUMN(calls, "calls", "CALLS", "that returned, failed ones too", COLUMN_SPARSE_COUNT);
COLUMN(errors, "errors", "ERRORS", "calls that failed, also with EAGAIN", COLUMN_SPARSE_COUNT);
COLUMN(median, "p50_ns", "P50", "the median time of a call, within 12%", COLUMN_SPARSE_DURATION);
COLUMN(p99, "p99_ns", "P99", "the 99th percentile, within 12%", COLUMN_SPARSE_DURATION);
COLUMN(max, "max_ns", "MAX", "the slowest call", COLUMN_SPARSE_DURATION);

static const struct column name_column = {"name",      "SYSCALL",       "the system call",
                                          COLUMN_NAME, column_get_name, NULL};

const struct view view_syscalls = {
    .name = "syscalls",
    .title = "Syscalls",
    .subject = "call",
    .metric = METRIC_SYSCALL_TIME,
    .aspects = ASPECT_LATENCIES,
    .has_no_stacks = true,
    .shown = {&time_column, &column_trend, &calls_column, &errors_column, &median_column,
              &p99_column, &max_column, &name_column},
    .optional = {&median_column, &column_trend, &max_column},
    .exported = {&name_column, &calls_column, &errors_column, &time_column, &median_column,
                 &p99_column, &max_column},
    .naming = {&name_column},
    .measure = measure,
    .build = build_syscalls,
    .mark = table_mark_by_ids,
    .enter = {ENTER_VIEW, "stacks", .view = &view_syscall_details},
};

static void build_details(const struct query_engine *engine, struct table *table)
{
    struct outline outline = {.engine = engine, .table = table};
    u32_vec *ids = &table->ids;
    AUTO_FREE syscall_sum_vec sums = syscall_sums_gather(engine, ids);

    for (uint32_t id = 1; id < ids->count; id++)
        ids->items[id] =
            ids->items[id] &&
            (!table->subject_key || table->subject_key == sums.items[ids->items[id] - 1].key);
    outline_add_stacks(
        &outline, "stacks", "Stacks",
        outline_sum_stacks(engine, ids, 1, METRIC_SYSCALL_TIME, METRIC_SYSCALL_COUNT), false);
}

const struct view view_syscall_details = {
    .name = "syscall-stacks",
    .title = "Syscall stacks",
    .metric = METRIC_SYSCALL_TIME,
    .is_opened = true,
    OUTLINE_VIEW,
    .build = build_details,
    .follows = &view_stacks,
};
