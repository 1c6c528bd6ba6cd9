/* The view by thread. For time it lists idle threads too, unless they are hidden. */
#include "query/views/views.h"

static const struct thread_usage *usage_of(const struct row *row)
{
    return row->data;
}

COLUMN_GETTER(get_user, .number = usage_of(row)->user_ns, .is_missing = !usage_of(row)->tid)
COLUMN_GETTER(get_system, .number = usage_of(row)->system_ns, .is_missing = !usage_of(row)->tid)
COLUMN_GETTER(get_switches, .number = usage_of(row)->switches, .is_missing = !usage_of(row)->tid)
COLUMN_GETTER(get_priority,
              .number = (int64_t)usage_of(row)->biased_priority - THREAD_PRIORITY_BIAS,
              .is_missing = !usage_of(row)->biased_priority)
COLUMN_GETTER(get_live, .number = !usage_of(row)->has_exited, .is_missing = !usage_of(row)->tid)

static struct datum get_state(const struct row *row)
{
    const struct thread_usage *usage = row->data;

    return (struct datum){.text = !usage->tid         ? ""
                                  : usage->has_exited ? "exited"
                                  : usage->state      ? thread_state_name(usage->state)
                                                      : "live"};
}

COLUMN_GETTER(get_subject, .text = usage_of(row)->has_exited ? "" : usage_of(row)->subject)
COLUMN_GETTER(get_site, .text = usage_of(row)->has_exited ? "" : usage_of(row)->site)

static struct datum get_wait(const struct row *row)
{
    return query_is_vague(usage_of(row)->subject) && *usage_of(row)->site ? get_site(row)
                                                                          : get_subject(row);
}

static const struct column column_thread_name = {
    "name", "THREAD", "the thread's latest name", COLUMN_NAME, column_get_name, NULL};
static const struct column column_origin = {
    "source",    "SOURCE",        "in a merged snapshot, the host and the file that it came from",
    COLUMN_TEXT, column_get_file, NULL};
static const struct column column_user = {
    "user_ns",    "USER",   "its time in its own code, as a share of one core",
    COLUMN_CORES, get_user, NULL};
static const struct column column_system = {
    "system_ns", "SYS", "its time in the kernel, likewise", COLUMN_CORES, get_system, NULL};
static const struct column column_switches = {
    "context_switches", "CSW",        "context switches: how often it was given a CPU",
    COLUMN_EXACT_COUNT, get_switches, NULL};
static const struct column column_priority = {
    "priority",    "PRI",        "20 plus its nice value; below 0 for real time",
    COLUMN_NUMBER, get_priority, NULL};
static const struct column column_live = {.key = "live", .type = COLUMN_FLAG, .get = get_live};
static const struct column column_state = {
    "state", "STATE", "what it was doing as the range ended", COLUMN_TEXT, get_state, NULL};
static const struct column column_subject = {
    .key = "waits_on", .type = COLUMN_TEXT, .get = get_subject};
static const struct column column_site = {.key = "site", .type = COLUMN_TEXT, .get = get_site};
static const struct column column_wait = {
    NULL,
    "WAITS ON",
    "the file or socket that it was waiting for, or else the function that waited",
    COLUMN_TEXT,
    get_wait,
    NULL};

static void build_threads(const struct query_engine *engine, struct table *table)
{
    struct thread_sum {
        int64_t total;
        bool is_present;
    } *sums = memory_zeroed(engine->usage.threads.count, sizeof *sums);

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        struct thread_sum *sum = &sums[query_series(engine, id)->thread];

        sum->is_present |= (engine->series_flags.items[id] & PRESENT) != 0;
        cells_add_to(&sum->total, engine->series_values.items[id]);
    }
    for (uint32_t id = 0; id < engine->usage.threads.count; id++) {
        struct row row = table_thread_row(engine, id);
        bool is_hidden = !id || (engine->query.only.hides_idle && usage_of(&row)->idle_states);

        row.self = row.total = sums[id].total;
        if (row.total || (sums[id].is_present && !is_hidden && table->scale.unit == UNIT_NS))
            vec_push(&table->rows, row);
    }
    free(sums);
}

static void mark_threads(const struct query_engine *engine, const struct table *table,
                         struct row_marks *marks)
{
    AUTO_FREE uint64_t *bits = table_mark_ids(marks, engine->usage.threads.count);

    (void)table;
    vec_resize(&marks->by_series, engine->series_values.count);
    for (uint32_t id = 1; id < marks->by_series.count; id++)
        marks->by_series.items[id] = bits[query_series(engine, id)->thread];
}

const struct view view_threads = {
    .name = "threads",
    .title = "Threads",
    .subject = "thread",
    .has_no_stacks = true,
    .shown = {&column_share, &column_total_amount, &column_trend, &column_user, &column_system,
              &column_switches, &column_priority, &column_pid, &column_tid, &column_state,
              &column_thread_name, &column_origin, &column_wait},
    .optional = {&column_pid, &column_total_amount, &column_priority, &column_trend, &column_wait,
                 &column_switches, &column_system, &column_user, &column_tid},
    .exported = {&column_pid, &column_tid, &column_thread_name, &column_share, &column_state,
                 &column_live, &column_user, &column_system, &column_priority, &column_switches,
                 &column_subject, &column_origin, &column_site},
    .naming = {&column_thread_name},
    .build = build_threads,
    .mark = mark_threads,
    .ties = {&column_tid},
    .enter = {ENTER_PICK_THREAD, .hint = "functions"},
    .wall_sort = &column_user, /* every thread has about the same wall time */
};
