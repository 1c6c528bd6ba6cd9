/* Where each thread was: the stack that took most of its amount, the innermost frame first. */
#include "query/views/views.h"

static const struct column column_frame = {
    "function",  "THREAD AND STACK", "each thread's most usual stack, the innermost frame first",
    COLUMN_NAME, column_get_name,    NULL};

COLUMN_GETTER(get_share, .number = row->total, .is_missing = row->depth > 0)

static const struct column column_stack_share = {
    "total",       "AMOUNT",  "how much of the thread's amount was at this very stack",
    COLUMN_AMOUNT, get_share, NULL};

/* Series that differ in the leaf's address alone are one stack here. */
static uint32_t *find_usual_series(const struct query_engine *engine, int64_t *amounts)
{
    size_t thread_count = engine->usage.threads.count;
    uint32_t *usual = memory_zeroed(thread_count, sizeof *usual);
    AUTO_FREE int64_t *sums = memory_zeroed(engine->node_self.count, sizeof *sums);
    AUTO_FREE uint32_t *first = memory_zeroed(thread_count, sizeof *first);
    AUTO_FREE uint32_t *next = memory_zeroed(engine->series_values.count, sizeof *next);
    const uint32_t *nodes = engine->series_nodes.items;

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        if (engine->series_values.items[id] && nodes[id]) {
            next[id] = first[query_series(engine, id)->thread];
            first[query_series(engine, id)->thread] = id;
        }
    }
    for (size_t thread = 0; thread < thread_count; thread++) {
        const int64_t *values = engine->series_values.items;
        uint32_t *best = &usual[thread];

        for (uint32_t id = first[thread]; id; id = next[id])
            cells_add_to(&sums[nodes[id]], values[id]);
        for (uint32_t id = first[thread]; id; id = next[id])
            if (!*best || sums[nodes[id]] > sums[nodes[*best]] ||
                (nodes[id] == nodes[*best] && values[id] > values[*best]))
                *best = id;
        amounts[thread] = sums[nodes[*best]];
        for (uint32_t id = first[thread]; id; id = next[id])
            sums[nodes[id]] = 0;
    }
    return usual;
}

static void add_thread(const struct query_engine *engine, struct table *table, struct row row)
{
    const struct tree_shape *shape = &table->shape;
    const char *subject = query_subject_of(engine, row.id);
    bool is_wall = metric_get(engine->query.metric)->has_states;
    const struct thread_usage *usage = row.data;

    row.name = table_keep_text(
        table, memory_format("%s %u%s%s%s%s", row.name, usage->tid, is_wall ? ", " : "",
                             is_wall ? thread_state_name(query_state_of(engine, row.id)) : "",
                             *subject ? " on " : "", subject));
    row.has_children = row.is_open = true;
    row.is_open = !shape->is_open || shape->is_open(shape->context, &row, &table->scale);
    vec_push(&table->rows, row);
    if (row.is_open)
        table_add_frames(table, engine, row, query_series(engine, row.id)->stack);
}

/* Threads that did something come before idle ones. */
static int compare_threads(const void *left_item, const void *right_item)
{
    const struct row *left = left_item;
    const struct row *right = right_item;
    const struct thread_usage *usages[] = {left->data, right->data};
    int order = COMPARE(usages[0]->idle_states != 0, usages[1]->idle_states != 0);

    if (!order)
        order = COMPARE(usages[0]->tid, usages[1]->tid);
    return order ? order : COMPARE(left->key, right->key);
}

static void build_stacks(const struct query_engine *engine, struct table *table)
{
    AUTO_FREE int64_t *amounts = memory_zeroed(engine->usage.threads.count, sizeof *amounts);
    AUTO_FREE uint32_t *usual = find_usual_series(engine, amounts);
    AUTO_FREE row_vec threads = {0};

    for (uint32_t id = 0; id < engine->usage.threads.count; id++) {
        struct row row = table_thread_row(engine, id);

        row.id = usual[id];
        row.total = amounts[id];
        if (row.id)
            vec_push(&threads, row);
    }
    vec_sort(&threads, compare_threads);
    for (size_t i = 0; i < threads.count; i++)
        add_thread(engine, table, threads.items[i]);
}

const struct view view_stacks = {
    .name = "stacks",
    .title = "Stacks",
    .subject = "thread, at its most usual stack",
    .is_tree = true,
    .is_opened = true,
    .has_fixed_order = true,
    .shown = {&column_stack_share, &column_frame, &column_source, &column_module},
    .exported = {&column_pid, &column_tid, &column_depth, &column_frame, &column_module,
                 &column_file, &column_line, &column_stack_share},
    .build = build_stacks,
    .time = TIME_AT_CURSOR,
};
