#include "query/table/table.h"

#include "query/resources/overview.h"
#include "store/import/folded_weights.h"

struct row table_plain_row(uint64_t key, const char *name)
{
    return (struct row){.key = key, .name = name, .module = "", .file = ""};
}

struct row table_function_row(const struct query_engine *engine, uint32_t id)
{
    const struct function *function = &engine->tree.functions.items[id];

    return (struct row){.key = function->key,
                        .name = call_tree_function_name(&engine->tree, id),
                        .module = engine->tree.modules.items[function->module].name,
                        .file = "",
                        .id = id,
                        .function = id,
                        .name_rank = function->name_rank};
}

struct row table_thread_row(const struct query_engine *engine, uint32_t id)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct thread_def *thread = catalog_thread(catalog, id);
    struct row row =
        table_plain_row(query_thread_key(catalog, thread), catalog_string(catalog, thread->name));

    row.id = id;
    row.file = catalog_string(catalog, thread->source);
    row.data = &engine->usage.threads.items[id];
    return row;
}

void table_add_frames(struct table *table, const struct query_engine *engine, struct row thread,
                      uint32_t stack)
{
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t node = engine->tree.node_of_stack.items[stack];
    uint64_t key = thread.key;

    for (; stack; stack = catalog_stack(catalog, stack)->parent) {
        uint32_t frame = catalog_stack(catalog, stack)->frame;
        uint32_t location = catalog_frame(catalog, frame)->location;

        for (uint32_t i = 0; i < engine->tree.frames.items[frame].chain_count; i++) {
            struct row row = table_function_row(engine, engine->tree.nodes.items[node].function);

            row.key = key = table_path_key(key, row.key);
            row.file = catalog_string(catalog, catalog_location(catalog, location)->file);
            row.line = catalog_location(catalog, location)->line;
            row.depth = thread.has_children;
            row.number = thread.number;
            vec_push(&table->rows, row);
            location = catalog_location(catalog, location)->caller;
            node = engine->tree.nodes.items[node].parent;
        }
    }
}

const char *table_keep_text(struct table *table, char *text)
{
    const char *kept = arena_copy_text(&table->texts, text, strlen(text));

    free(text);
    return kept;
}

uint32_t table_find_function(const struct query_engine *engine, uint64_t key)
{
    for (uint32_t id = 1; id < engine->tree.functions.count; id++)
        if (engine->tree.functions.items[id].key == key)
            return id;
    return 0;
}

uint64_t table_path_key(uint64_t parent_key, uint64_t function_key)
{
    return hash_mix(parent_key, function_key);
}

uint64_t *table_mark_ids(const struct row_marks *marks, size_t id_count)
{
    uint64_t *bits = memory_zeroed(id_count, sizeof *bits);

    for (size_t i = 0; i < marks->count; i++)
        bits[marks->rows[i].id] |= UINT64_C(1) << i;
    return bits;
}

void table_mark_by_ids(const struct query_engine *engine, const struct table *table,
                       struct row_marks *marks)
{
    AUTO_FREE uint64_t *bits = table_mark_ids(marks, table->ids.count + 1);

    vec_resize(&marks->by_series, engine->series_values.count);
    for (uint32_t id = 1; id < marks->by_series.count; id++)
        marks->by_series.items[id] = bits[table->ids.items[id]];
}

void table_sort(const struct table *table, row_vec *rows, size_t first, row_vec *spare)
{
    column_sort(table->sort ? table->sort : table->layout->shown[0], table->view->ties,
                table->is_reversed, rows, first, spare);
}

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

/* A row has no more bulk than its parent, and follows it, so whatever is kept keeps its ancestors.
 */
int64_t table_keep_heaviest(struct table *table)
{
    size_t limit = table->limit;
    i64_vec totals = {0};
    size_t kept = 0;
    size_t ties = 0;

    for (size_t i = 0; i < table->rows.count; i++)
        vec_push(&totals, table->rows.items[i].bulk);
    vec_sort(&totals, compare_descending);

    int64_t lightest = totals.items[limit - 1];

    for (size_t i = 0; i < limit; i++)
        ties += totals.items[i] == lightest;
    vec_for_each (const struct row, row, &table->rows)
        if (row->bulk > lightest || (row->bulk == lightest && ties && ties--))
            table->rows.items[kept++] = *row;
    vec_free(&totals);
    table->rows.count = limit;
    table->is_limited = true;
    return lightest;
}

void table_free(struct table *table)
{
    vec_free(&table->rows);
    vec_free(&table->spare_rows);
    vec_free(&table->ids);
    free(table->data);
    table->data = NULL;
    arena_free(&table->texts);
}

static struct scale scale_of(const struct query_engine *engine)
{
    const struct query *query = &engine->query;

    return (struct scale){
        .unit = folded_weights_unit(engine->profile, query->metric),
        .total = engine->total,
        .duration_ns = profile_measured_ns(engine->profile, query->metric, query->range),
        .bulk = query_bulks(engine)[0],
        .is_balance = metric_get(query->metric)->is_balance,
        .is_timeless = session_is_folded(&engine->profile->session),
        .is_estimate = overview_is_estimate(engine->profile, query->metric, query->range) ||
                       overview_is_sampled(engine),
        .is_total_exact =
            overview_has_exact_total(engine->profile, query) && !overview_is_sampled(engine)};
}

void table_clear(struct table *table, const struct query_engine *engine)
{
    table->layout = table->view;
    table->rows.count = 0;
    table->is_limited = false;
    table->scale = scale_of(engine);
    arena_free(&table->texts);
    free(table->data);
    table->data = NULL;
}

void table_fill(struct table *table, const struct query_engine *engine)
{
    table_clear(table, engine);
    table->view->build(engine, table);
    if (!table->view->is_tree && !table->view->has_fixed_order)
        table_sort(table, &table->rows, 0, &table->spare_rows);
    if (!table->limit || table->rows.count <= table->limit)
        return;
    if (table->view->is_tree && !table->view->has_fixed_order)
        table_keep_heaviest(table);
    table->rows.count = table->limit;
    table->is_limited = true;
}
