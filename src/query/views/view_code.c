/* The views that group by code: functions and modules. */
#include "query/function_weights.h"
#include "query/resources/resource.h"
#include "query/views/views.h"

/* The caller frees the result. */
static struct weight *weigh_modules(const struct query_engine *engine)
{
    const struct call_tree *tree = &engine->tree;
    struct weight *weights = memory_zeroed(tree->modules.count, sizeof *weights);
    uint32_t *modules = memory_zeroed(tree->functions.count, sizeof *modules);

    for (size_t id = 1; id < engine->function_weights.count; id++) {
        struct weight *weight = &weights[modules[id] = tree->functions.items[id].module];

        cells_add_to(&weight->self, engine->function_weights.items[id].self);
    }
    for (size_t id = 1; id < engine->node_total.count; id++) {
        const struct call_node *node = &tree->nodes.items[id];

        if (engine->node_total.items[id] && node->is_first_of_module) {
            struct weight *weight = &weights[modules[node->function]];

            cells_add_to(&weight->total, engine->node_total.items[id]);
        }
    }
    free(modules);
    function_weights_unfold(engine, engine->query.metric, weights, true);
    return weights;
}

/* Returns, by function or module, what it gains or loses if amounts go to their sites. The table's
 * ids then lead from a series to its site. The caller frees the result. */
static int64_t *move_to_sites(const struct query_engine *engine, struct table *table,
                              bool is_by_module)
{
    const struct call_tree *tree = &engine->tree;
    const struct resource *resource = resource_of(engine->query.metric);
    int64_t *moves = memory_zeroed(MAX(tree->functions.count, tree->modules.count), sizeof *moves);

    table->scale.is_by_site = resource->find_sites != NULL;
    if (resource->find_sites)
        resource->find_sites(engine, &table->ids);
    for (uint32_t id = 1; resource->find_sites && id < table->ids.count; id++) {
        uint32_t from = tree->nodes.items[engine->series_nodes.items[id]].function;
        uint32_t to = tree->nodes.items[table->ids.items[id]].function;
        int64_t value = engine->series_values.items[id];

        cells_add_to(&moves[is_by_module ? tree->functions.items[from].module : from],
                     cells_subtract(0, value));
        cells_add_to(&moves[is_by_module ? tree->functions.items[to].module : to], value);
    }
    return moves;
}

/* A row's number is the amount of the stacks that end in it. */
static void add_row(struct table *table, struct row row, struct weight weight, int64_t moved)
{
    row.number = (uint64_t)weight.self;
    row.self = cells_add(weight.self, moved);
    row.total = weight.total;
    vec_push(&table->rows, row);
}

static uint64_t module_key(const struct query_engine *engine, uint32_t module)
{
    const char *path =
        catalog_string(&engine->profile->catalog, engine->tree.modules.items[module].path);

    return hash_bytes(path, strlen(path));
}

static void build_functions(const struct query_engine *engine, struct table *table)
{
    const struct call_tree *tree = &engine->tree;
    AUTO_FREE struct weight *weights =
        memory_zeroed(engine->function_weights.count, sizeof *weights);
    AUTO_FREE bool *has_module = memory_zeroed(tree->modules.count, sizeof *has_module);
    AUTO_FREE int64_t *moves = move_to_sites(engine, table, false);

    for (size_t id = 0; id < engine->function_weights.count; id++)
        weights[id] = engine->function_weights.items[id];
    function_weights_unfold(engine, engine->query.metric, weights, false);
    for (uint32_t id = 1; id < tree->modules.count; id++)
        has_module[id] = !table->subject_key || table->subject_key == module_key(engine, id);
    for (uint32_t id = 1; id < engine->function_weights.count; id++)
        if ((weights[id].self || weights[id].total || moves[id]) &&
            has_module[tree->functions.items[id].module])
            add_row(table, table_function_row(engine, id), weights[id], moves[id]);
}

static void build_modules(const struct query_engine *engine, struct table *table)
{
    AUTO_FREE struct weight *weights = weigh_modules(engine);
    AUTO_FREE int64_t *moves = move_to_sites(engine, table, true);

    for (uint32_t id = 1; id < engine->tree.modules.count; id++) {
        const struct tree_module *module = &engine->tree.modules.items[id];
        const char *path = catalog_string(&engine->profile->catalog, module->path);
        struct row row = {.key = module_key(engine, id),
                          .name = module->name,
                          .module = module->name,
                          .file = path[0] == '[' ? "" : path,
                          .id = id};

        if (weights[id].self || weights[id].total)
            add_row(table, row, weights[id], moves[id]);
    }
}

/* The trend is that of the total if the table is sorted by it, and otherwise of the row itself. */
void view_code_mark(const struct query_engine *engine, const struct table *table,
                    struct row_marks *marks)
{
    const struct call_tree *tree = &engine->tree;
    bool is_by_module = table->view->build == build_modules;
    AUTO_FREE uint64_t *row_bits =
        table_mark_ids(marks, MAX(tree->modules.count, tree->functions.count));
    AUTO_FREE uint64_t *bits = memory_zeroed(tree->functions.count, sizeof *bits);

    for (uint32_t id = 1; id < tree->functions.count; id++)
        bits[id] = row_bits[is_by_module ? tree->functions.items[id].module : id];
    if (table->scale.is_by_site && table->sort != &column_total) {
        vec_resize(&marks->by_series, table->ids.count);
        for (uint32_t id = 1; id < table->ids.count; id++)
            marks->by_series.items[id] = bits[tree->nodes.items[table->ids.items[id]].function];
        return;
    }
    vec_resize(&marks->by_node, engine->node_self.count);
    for (uint32_t id = 1; id < marks->by_node.count; id++) {
        const struct call_node *node = &tree->nodes.items[id];

        marks->by_node.items[id] =
            bits[node->function] |
            (table->sort == &column_total ? marks->by_node.items[node->parent] : 0);
    }
}

static const struct column column_leaf_self = {
    .key = "self", .type = COLUMN_SHARE, .get = column_get_number};
static const struct column column_module_path = {
    "path", "PATH", "its file, as the target sees it", COLUMN_TEXT, column_get_file, NULL};

const struct view view_functions = {
    .name = "functions",
    .title = "Functions",
    .subject = "function",
    .shown = {&column_self, &column_total, &column_self_amount, &column_trend, &column_function,
              &column_module},
    .optional = {&column_self_amount, &column_trend},
    .exported = {&column_function, &column_module, &column_leaf_self, &column_total, &column_own},
    .naming = {&column_function, &column_module},
    .build = build_functions,
    .mark = view_code_mark,
    .needs_only_names = true,
    .compares_totals = true,
};

const struct view view_modules = {
    .name = "modules",
    .title = "Modules",
    .subject = "module",
    .shown = {&column_self, &column_total, &column_self_amount, &column_trend, &column_module_name,
              &column_module_path},
    .optional = {&column_self_amount, &column_trend},
    .exported = {&column_module_name, &column_leaf_self, &column_total, &column_module_path,
                 &column_own},
    .naming = {&column_module_name},
    .build = build_modules,
    .mark = view_code_mark,
    .compares_totals = true,
    .enter = {ENTER_VIEW, "functions", .view = &view_functions},
};
