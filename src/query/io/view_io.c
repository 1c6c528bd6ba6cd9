/* The views of I/O by object: a row for each, or for each operation on it. */
#include "query/io/io_sums.h"
#include "query/io/parts.h"
#include "query/resources/overview.h"
#include "query/table/table.h"
#include "query/unseen/unseen.h"

/* The table's ids lead from a series to its row. A call may reuse the stack of another, but
 * its object is always its own. */
static void build_io(const struct query_engine *engine, struct table *table)
{
    io_sum_vec sums = io_sums_gather(
        engine, table->view == &view_io ? IO_BY_OBJECT : IO_BY_OPERATION, &table->ids);

    io_sums_measure_latencies(engine, &sums, &table->ids);
    table->data = sums.items;
    table->scale.is_estimate =
        overview_has_drops(engine->profile, engine->query.range) || overview_is_sampled(engine);
    for (size_t i = 0; i < sums.count; i++) {
        const struct io_sum *sum = &sums.items[i];
        struct row row = table_plain_row(sum->key, sum->name);

        row.data = sum;
        row.id = (uint32_t)i + 1;
        row.total = sum->time_ns;
        row.self = cells_add(sum->bytes[IO_READ], sum->bytes[IO_WRITE]);
        vec_push(&table->rows, row);
    }
}

static const struct io_sum *sum_of(const struct row *row)
{
    return row->data;
}

static struct view_subject find_object(const struct query_engine *engine, const struct row *row)
{
    (void)engine;
    return (struct view_subject){.key = sum_of(row)->is_unattributed ? 0 : sum_of(row)->object_key};
}

static int64_t measure(const struct row *row, enum metric_id metric)
{
    return metric == METRIC_IO_COUNT   ? io_sum_count_calls(sum_of(row))
           : metric == METRIC_IO_BYTES ? row->self
                                       : row->total;
}

static struct datum counted(const struct row *row, int64_t number)
{
    return (struct datum){.number = number,
                          .is_missing = sum_of(row)->is_unattributed || sum_of(row)->is_sampled};
}

static struct datum timed(const struct row *row, int64_t time_ns)
{
    return (struct datum){.number = time_ns,
                          .is_missing = !sum_of(row)->latencies.count,
                          .is_upper_bound = sum_of(row)->operation & IO_IS_UPPER_BOUND};
}

#define GETTER(name, form, value)                                                                  \
    static struct datum get_##name(const struct row *row)                                          \
    {                                                                                              \
        const struct io_sum *sum = row->data;                                                      \
                                                                                                   \
        return form(row, (value));                                                                 \
    }

GETTER(calls, counted, io_sum_count_calls(sum))
GETTER(reads, counted, sum->calls[IO_READ])
GETTER(writes, counted, sum->calls[IO_WRITE])
GETTER(syncs, counted, sum->calls[IO_SYNC])
GETTER(accepts, counted, sum->calls[IO_ACCEPT])
GETTER(connects, counted, sum->calls[IO_CONNECT])
GETTER(size, counted, row->self / MAX(io_sum_count_calls(sum), 1))
GETTER(min, timed, sum->latencies.min_ns)
GETTER(mean, timed, sum->latency_ns / MAX(sum->latencies.count, 1))
GETTER(median, timed, sum->latencies.median_ns)
GETTER(p99, timed, sum->latencies.p99_ns)
GETTER(max, timed, sum->latencies.max_ns)

COLUMN_GETTER(get_time, .number = row->total, .is_missing = sum_of(row)->is_unattributed,
              .is_estimate = sum_of(row)->sampled_ns > row->total / OVERVIEW_EXACT_FRACTION,
              .is_upper_bound = sum_of(row)->operation & IO_IS_UPPER_BOUND)
COLUMN_GETTER(get_read_bytes, .number = sum_of(row)->bytes[IO_READ],
              .is_missing = sum_of(row)->is_sampled)
COLUMN_GETTER(get_write_bytes, .number = sum_of(row)->bytes[IO_WRITE],
              .is_missing = sum_of(row)->is_sampled)
COLUMN_GETTER(get_bytes, .number = row->self, .is_missing = sum_of(row)->is_sampled)
COLUMN_GETTER(get_bound, .number = (sum_of(row)->operation & IO_IS_UPPER_BOUND) != 0)
COLUMN_GETTER(get_errors, .number = sum_of(row)->errors,
              .is_missing = !sum_of(row)->latencies.count)
COLUMN_GETTER(get_kind, .text = sum_of(row)->kind)
COLUMN_GETTER(get_operation, .text = io_operation_name(sum_of(row)->operation))

#define COLUMN(name, ...) static const struct column name##_column = {__VA_ARGS__, get_##name, NULL}

COLUMN(time, "time_ns", "TIME",
       "spent in its calls, by all threads, once they have returned; asynchronous requests "
       "overlap, and a wait in poll is no I/O",
       COLUMN_DURATION);
COLUMN(calls, "calls", "CALLS", "failed ones too", COLUMN_SPARSE_COUNT);
COLUMN(reads, "reads", "READS", "calls that read or receive, failed ones too", COLUMN_SPARSE_COUNT);
COLUMN(writes, "writes", "WRITES", "calls that write or send", COLUMN_SPARSE_COUNT);
COLUMN(syncs, "syncs", "SYNCS", "calls of fsync, fdatasync and the like", COLUMN_SPARSE_COUNT);
COLUMN(accepts, "accepts", "ACCEPTS", "calls of accept", COLUMN_SPARSE_COUNT);
COLUMN(connects, "connects", "CONNECTS", "calls of connect", COLUMN_SPARSE_COUNT);
COLUMN(errors, "errors", "ERR", "calls that failed, other than with EAGAIN", COLUMN_SPARSE_COUNT);
COLUMN(read_bytes, "read_bytes", "READ", "bytes read or received", COLUMN_SPARSE_BYTES);
COLUMN(write_bytes, "write_bytes", "WRITTEN", "bytes written or sent", COLUMN_SPARSE_BYTES);
COLUMN(bytes, "bytes", "BYTES", "bytes moved", COLUMN_SPARSE_BYTES);
COLUMN(size, "mean_bytes", "SIZE", "bytes per call", COLUMN_SPARSE_BYTES);
COLUMN(min, "min_ns", "MIN", "the quickest call", COLUMN_SPARSE_DURATION);
COLUMN(mean, "mean_ns", "MEAN", "the mean time of a call", COLUMN_SPARSE_DURATION);
COLUMN(median, "p50_ns", "P50", "the median, within 12%", COLUMN_SPARSE_DURATION);
COLUMN(p99, "p99_ns", "P99", "the 99th percentile, within 12%", COLUMN_SPARSE_DURATION);
COLUMN(max, "max_ns", "MAX", "the slowest call", COLUMN_SPARSE_DURATION);
COLUMN(bound, "upper_bound", NULL, NULL, COLUMN_FLAG);
COLUMN(kind, "kind", "KIND", "file, tcp, udp, unix, pipe, device and so on", COLUMN_TEXT);
COLUMN(operation, "operation", "CALL", "read, write, sync, accept or connect", COLUMN_WORD);

static const struct column rate_column = {
    NULL, "RATE", "bytes per second, over the whole range", COLUMN_BYTE_RATE, get_bytes, NULL};
static const struct column object_column = {
    "name",      "OBJECT",        "a file, a listening address, or after -> a peer's",
    COLUMN_NAME, column_get_name, NULL};

const struct view view_io = {
    .name = "io",
    .title = "Objects",
    .subject = "object",
    .metric = METRIC_IO_TIME,
    .aspects = ASPECT_LATENCIES,
    .has_no_stacks = true,
    .shown = {&time_column, &column_trend, &reads_column, &read_bytes_column, &writes_column,
              &write_bytes_column, &rate_column, &syncs_column, &accepts_column, &connects_column,
              &errors_column, &mean_column, &p99_column, &max_column, &kind_column, &object_column},
    .optional = {&kind_column, &connects_column, &accepts_column, &mean_column, &max_column,
                 &column_trend, &syncs_column, &rate_column, &reads_column, &writes_column,
                 &p99_column},
    .exported = {&object_column, &kind_column, &reads_column, &writes_column, &read_bytes_column,
                 &write_bytes_column, &errors_column, &min_column, &mean_column, &median_column,
                 &p99_column, &max_column, &time_column, &syncs_column, &accepts_column,
                 &connects_column, &bound_column},
    .naming = {&kind_column, &object_column},
    .measure = measure,
    .build = build_io,
    .mark = table_mark_by_ids,
    .enter = {ENTER_VIEW, "details", &view_io_details, find_object},
};

const struct view view_latency = {
    .name = "latency",
    .title = "Latency",
    .subject = "object and operation",
    .metric = METRIC_IO_TIME,
    .aspects = ASPECT_LATENCIES,
    .has_no_stacks = true,
    .shown = {&time_column, &calls_column, &bytes_column, &rate_column, &size_column,
              &errors_column, &min_column, &mean_column, &median_column, &p99_column, &max_column,
              &operation_column, &object_column},
    .optional = {&rate_column, &bytes_column, &errors_column, &min_column, &size_column,
                 &mean_column, &calls_column, &max_column},
    .exported = {&object_column, &kind_column, &operation_column, &calls_column, &bytes_column,
                 &size_column, &errors_column, &min_column, &mean_column, &median_column,
                 &p99_column, &max_column, &time_column, &bound_column},
    .naming = {&kind_column, &operation_column, &object_column},
    .measure = measure,
    .build = build_io,
    .enter = {ENTER_VIEW, "details", &view_io_details, find_object},
};
