/* The views that group by code: functions and modules. */
#include "query/view.h"

struct weight {
    int64_t self;
    int64_t total;
};

/* Returns a weight for each function, or for each module. The caller frees it. */
static struct weight *weigh(const struct query_engine *engine, bool is_by_module)
{
    const struct call_tree *tree = &engine->tree;
    struct weight *weights =
        memory_zeroed(is_by_module ? tree->modules.count : tree->functions.count, sizeof *weights);

    for (size_t id = 1; id < tree->nodes.count; id++) {
        const struct call_node *node = &tree->nodes.items[id];

        if (!engine->node_total.items[id] && !engine->node_self.items[id])
            continue;

        struct weight *weight =
            &weights[is_by_module ? tree->functions.items[node->function].module : node->function];

        weight->self = cells_add(weight->self, engine->node_self.items[id]);
        if (is_by_module ? node->is_first_of_module : node->is_first_of_function)
            weight->total = cells_add(weight->total, engine->node_total.items[id]);
    }
    return weights;
}

static void add_row(struct table *table, struct row row, struct weight weight)
{
    row.self = weight.self;
    row.total = weight.total;
    vec_push(&table->rows, row);
}

static void build_functions(const struct query_engine *engine, const struct query *query,
                            struct table *table)
{
    struct weight *weights = weigh(engine, false);

    (void)query;
    for (uint32_t id = 1; id < engine->tree.functions.count; id++)
        if (weights[id].self || weights[id].total)
            add_row(table, table_function_row(engine, id), weights[id]);
    free(weights);
}

static void build_modules(const struct query_engine *engine, const struct query *query,
                          struct table *table)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct weight *weights = weigh(engine, true);

    (void)query;
    for (uint32_t id = 1; id < engine->tree.modules.count; id++) {
        const char *path = catalog_string(catalog, engine->tree.modules.items[id].path);
        const char *name = call_tree_module_name(&engine->tree, catalog, id);
        struct row row = {.key = hash_bytes(path, strlen(path)),
                          .name = name,
                          .module = name,
                          .file = path[0] == '[' ? "" : path};

        if (weights[id].self || weights[id].total)
            add_row(table, row, weights[id]);
    }
    free(weights);
}

const struct view view_functions = {
    .name = "functions",
    .title = "Functions",
    .subject = "function",
    .shown = {&column_self, &column_total, &column_self_amount, &column_function, &column_module},
    .exported = {&column_function, &column_module, &column_self, &column_total},
    .build = build_functions,
};

const struct view view_modules = {
    .name = "modules",
    .title = "Modules",
    .subject = "module",
    .shown = {&column_self, &column_total, &column_self_amount, &column_module_name,
              &column_module_path},
    .exported = {&column_module_name, &column_self, &column_total, &column_module_path},
    .build = build_modules,
};
