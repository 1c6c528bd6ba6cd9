/* The view by process. */
#include "base/map.h"
#include "query/views/views.h"

struct process_sum {
    uint32_t pid;
    int64_t cpu_ns;
    int64_t rss_bytes;
    int64_t pss_bytes;
};

static const struct process_sum *sum_of(const struct row *row)
{
    return row->data;
}

/* A process goes by its first thread's name. Threads without a process each have a row. */
static struct row *find_row(const struct query_engine *engine, struct table *table, struct map *ids,
                            uint32_t thread_id)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct thread_def *thread = catalog_thread(catalog, thread_id);
    struct thread_def process = {.pid = thread->pid, .source = thread->source};
    uint64_t key = query_thread_key(catalog, thread->pid ? &process : thread);
    struct process_sum *sums = table->data;

    if (!map_get(ids, key)) {
        vec_push(&table->rows, table_plain_row(key, ""));
        vec_last(&table->rows).id = (uint32_t)table->rows.count;
        vec_last(&table->rows).data = &sums[table->rows.count];
        map_put(ids, key, table->rows.count);
    }

    struct row *row = &table->rows.items[map_get(ids, key) - 1];

    if (thread->tid == thread->pid || !*row->name) {
        row->name = catalog_string(catalog, thread->name);
        row->file = catalog_string(catalog, thread->source);
        sums[row->id].pid = thread->pid;
    }
    return row;
}

/* The table's ids lead from a series to its row. */
static void build_processes(const struct query_engine *engine, struct table *table)
{
    size_t thread_count = engine->usage.threads.count;
    struct process_sum *sums = table->data = memory_zeroed(thread_count + 1, sizeof *sums);
    AUTO_FREE uint32_t *row_ids = memory_zeroed(thread_count, sizeof *row_ids);
    struct map ids = {0};
    size_t kept = 0;

    for (uint32_t id = 0; id < thread_count; id++)
        row_ids[id] = find_row(engine, table, &ids, id)->id;
    vec_reset(&table->ids, engine->series_flags.count);
    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);
        struct row *row = &table->rows.items[row_ids[series->thread] - 1];
        int64_t balance =
            engine->series_flags.items[id] & KEPT ? engine->balances.values.items[id] : 0;

        table->ids.items[id] = row->id;
        row->self = row->total = cells_add(row->total, engine->series_values.items[id]);
        if (engine->series_flags.items[id] & SELECTED_CPU)
            cells_add_to(&sums[row->id].cpu_ns, engine->sums.values.items[id]);
        if (series->metric == METRIC_RSS || series->metric == METRIC_PSS)
            cells_add_to(series->metric == METRIC_RSS ? &sums[row->id].rss_bytes
                                                      : &sums[row->id].pss_bytes,
                         balance);
    }
    vec_for_each_value (struct row, row, &table->rows)
        if (row.total || (sum_of(&row)->pid && sum_of(&row)->rss_bytes))
            table->rows.items[kept++] = row;
    table->rows.count = kept;
    map_free(&ids);
}

static void mark_processes(const struct query_engine *engine, const struct table *table,
                           struct row_marks *marks)
{
    AUTO_FREE uint64_t *bits = table_mark_ids(marks, engine->usage.threads.count + 1);

    vec_resize(&marks->by_series, table->ids.count);
    for (uint32_t id = 1; id < marks->by_series.count; id++)
        marks->by_series.items[id] = bits[table->ids.items[id]];
}

COLUMN_GETTER(get_pid, .number = sum_of(row)->pid, .is_missing = !sum_of(row)->pid)
COLUMN_GETTER(get_cpu, .number = sum_of(row)->cpu_ns, .is_missing = !sum_of(row)->pid)
COLUMN_GETTER(get_rss, .number = sum_of(row)->rss_bytes, .is_missing = sum_of(row)->rss_bytes <= 0)
COLUMN_GETTER(get_pss, .number = sum_of(row)->pss_bytes, .is_missing = sum_of(row)->rss_bytes <= 0)

static char *format_bytes(int64_t bytes)
{
    return memory_copy_text(units_format(UNIT_BYTES, bytes).text);
}

static char *format_rss(const struct row *row, const struct scale *scale)
{
    (void)scale;
    return format_bytes(sum_of(row)->rss_bytes);
}

static char *format_pss(const struct row *row, const struct scale *scale)
{
    (void)scale;
    return format_bytes(sum_of(row)->pss_bytes);
}

static const struct column column_process_id = {"pid",         "PID",   "the process",
                                                COLUMN_NUMBER, get_pid, NULL};
static const struct column column_process_name = {
    "name", "PROCESS", "the latest name of its first thread", COLUMN_NAME, column_get_name, NULL};
static const struct column column_origin = {
    "source",    "SOURCE",        "in a merged snapshot, the host and the file that it came from",
    COLUMN_TEXT, column_get_file, NULL};
static const struct column column_cpu = {
    "cpu_ns", "CPU", "its CPU time, as a share of one core", COLUMN_CORES, get_cpu, NULL};
static const struct column column_rss = {
    "rss_bytes",         "RSS",   "its resident memory as the range ends",
    COLUMN_SPARSE_BYTES, get_rss, format_rss};
static const struct column column_pss = {
    "pss_bytes",
    "PSS",
    "the same, with each page divided among the processes that share it",
    COLUMN_SPARSE_BYTES,
    get_pss,
    format_pss};

const struct view view_processes = {
    .name = "processes",
    .title = "Processes",
    .subject = "process",
    .has_no_stacks = true,
    .needs_several_processes = true,
    .shown = {&column_share, &column_total_amount, &column_trend, &column_cpu, &column_rss,
              &column_pss, &column_process_id, &column_process_name, &column_origin},
    .optional = {&column_total_amount, &column_trend, &column_cpu},
    .exported = {&column_process_id, &column_process_name, &column_share, &column_cpu, &column_rss,
                 &column_pss, &column_origin},
    .naming = {&column_process_name},
    .build = build_processes,
    .mark = mark_processes,
    .ties = {&column_process_id},
};
