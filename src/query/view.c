#include "query/view.h"

const struct view *const views[] = {&view_functions, &view_threads, &view_modules,
                                    &view_tree,      &view_callers, &view_lines,
                                    &view_addresses, &view_history, NULL};

const struct view *view_find(const char *name)
{
    const struct view *const *view = views;

    while (*view && strcmp((*view)->name, name) != 0)
        view++;
    return *view;
}

/* Ties break the same way whatever the ids, so that live and replayed tables are identical. */
static int compare_rows(const void *left_item, const void *right_item, void *context)
{
    static const struct column *const tie_breakers[] = {
        &column_total,  &column_self,    &column_function, &column_module,
        &column_source, &column_address, &column_tid};
    const struct table *table = context;
    int order =
        column_compare(table->sort ? table->sort : table->view->shown[0], left_item, right_item);

    if (order)
        return table->is_reversed ? -COMPARE(order, 0) : order;
    for (size_t i = 0; i < ARRAY_COUNT(tie_breakers) && !order; i++)
        order = column_compare(tie_breakers[i], left_item, right_item);
    return order ? order
                 : COMPARE(((const struct row *)left_item)->key,
                           ((const struct row *)right_item)->key);
}

void table_sort(const struct table *table, void *items, size_t count, size_t item_bytes)
{
    if (count > 1)
        qsort_r(items, count, item_bytes, compare_rows, (void *)table);
}

struct row table_function_row(const struct query_engine *engine, uint32_t function)
{
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t module = engine->tree.functions.items[function].module;
    const char *path = catalog_string(catalog, engine->tree.modules.items[module].path);
    const char *name = call_tree_function_name(&engine->tree, function);

    return (struct row){
        .key = hash_mix(hash_bytes(name, strlen(name)), hash_bytes(path, strlen(path))),
        .name = name,
        .module = call_tree_module_name(&engine->tree, catalog, module),
        .file = ""};
}

static int compare_descending(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)right, *(const int64_t *)left);
}

/* A row weighs no more than its parent, and follows it, so whatever is kept keeps its ancestors. */
int64_t table_keep_heaviest(struct table *table)
{
    size_t limit = table->limit;
    i64_vec totals = {0};
    size_t kept = 0;
    size_t ties = 0;

    for (size_t i = 0; i < table->rows.count; i++)
        vec_push(&totals, table->rows.items[i].total);
    vec_sort(&totals, compare_descending);

    int64_t lightest = totals.items[limit - 1];

    for (size_t i = 0; i < limit; i++)
        ties += totals.items[i] == lightest;
    for (size_t i = 0; i < table->rows.count; i++) {
        const struct row *row = &table->rows.items[i];

        if (row->total > lightest || (row->total == lightest && ties && ties--))
            table->rows.items[kept++] = *row;
    }
    vec_free(&totals);
    table->rows.count = limit;
    table->is_limited = true;
    return lightest;
}

void table_fill(struct table *table, struct query_engine *engine, const struct query *query)
{
    struct time_range covered = profile_covered(engine->profile, query->range);

    query_run(engine, query);
    table->rows.count = 0;
    table->is_limited = false;
    table->scale = (struct scale){metric_get(query->metric)->unit, engine->total,
                                  covered.to_ns - covered.from_ns};
    table->view->build(engine, query, table);
    if (!table->view->is_tree)
        table_sort(table, table->rows.items, table->rows.count, sizeof(struct row));
    if (!table->limit || table->rows.count <= table->limit)
        return;
    if (table->view->is_tree)
        table_keep_heaviest(table);
    table->rows.count = table->limit;
    table->is_limited = true;
}
