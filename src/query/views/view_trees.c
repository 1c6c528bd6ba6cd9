/* The call tree from the top down and from the bottom up, and both around one function. */
#include <math.h>

#include "query/table/tree_walk.h"

enum section_key {
    KEY_CALLERS = 1,
    KEY_CALLEES,
};

enum {
    OPEN_ABOVE_FRACTION = 5,
    OPEN_CALLER_LEVELS = 3,
};

/* Lets each node have its ancestors' marks, apart from those in `cut` at the function `barrier`. */
static void inherit_marks(const struct query_engine *engine, struct row_marks *marks,
                          uint32_t barrier, uint64_t cut)
{
    uint64_t *bits = marks->by_node.items;

    for (size_t id = 1; id < marks->by_node.count; id++) {
        const struct call_node *node = &engine->tree.nodes.items[id];

        bits[id] |= bits[node->parent] & (node->function == barrier ? ~cut : UINT64_MAX);
    }
}

/* Returns each node's own amount, or that without its sign. The caller frees them. */
static int64_t *copy_selves(const struct query_engine *engine, bool drops_signs)
{
    const i64_vec *selves = &engine->node_self;
    int64_t *copy = memory_resize(NULL, selves->count, sizeof *copy);

    memcpy(copy, selves->items, selves->count * sizeof *copy);
    for (size_t id = 0; drops_signs && id < selves->count; id++)
        copy[id] = cells_magnitude(copy[id]);
    return copy;
}

static void walk_tree(struct tree_walk walk)
{
    walk.weights = walk.engine->node_total.items;
    walk.bulks = query_bulks(walk.engine);
    walk.base = walk.wanted->scale.bulk;
    tree_walk_start_at(&walk, 0, 0);
    tree_walk_run(&walk, 0, 0);
}

static void build_tree(const struct query_engine *engine, struct table *table)
{
    walk_tree((struct tree_walk){.engine = engine, .wanted = table, .table = table});
}

static void mark_tree(const struct query_engine *engine, const struct table *table,
                      struct row_marks *marks)
{
    vec_resize(&marks->by_node, engine->node_self.count);
    walk_tree((struct tree_walk){.engine = engine, .wanted = table, .marks = marks});
    inherit_marks(engine, marks, 0, 0);
}

/* Returns, by function, whether it may be heavy enough for a top row. Most aren't, and then their
 * nodes need no terms. The caller frees that. */
static bool *find_listed_leaves(const struct query_engine *engine, const struct tree_shape *shape)
{
    bool *is_listed = memory_zeroed(engine->tree.functions.count, sizeof *is_listed);
    double least = shape->focus_count ? 0 : shape->min_share * fabs((double)engine->total) - 1;

    for (size_t id = 1; id < engine->tree.functions.count; id++)
        is_listed[id] = id >= engine->function_weights.count || engine->node_bulk.count ||
                        fabs((double)engine->function_weights.items[id].self) >= least;
    return is_listed;
}

static void walk_callers(struct tree_walk walk)
{
    const i64_vec *selves = &walk.engine->node_self;
    const struct call_node *nodes = walk.engine->tree.nodes.items;
    bool *is_listed = find_listed_leaves(walk.engine, &walk.wanted->shape);
    AUTO_FREE int64_t *bulks = walk.engine->node_bulk.count ? copy_selves(walk.engine, true) : NULL;

    walk.goes_up = true;
    walk.weights = selves->items;
    walk.bulks = bulks;
    walk.base = walk.wanted->scale.bulk;
    for (uint32_t node = 1; node < selves->count; node++)
        if (is_listed[nodes[node].function] && selves->items[node])
            tree_walk_start_at(&walk, node, node);
    free(is_listed);
    tree_walk_run(&walk, 0, 0);
}

static void build_callers(const struct query_engine *engine, struct table *table)
{
    walk_callers((struct tree_walk){.engine = engine, .wanted = table, .table = table});
}

static void mark_callers(const struct query_engine *engine, const struct table *table,
                         struct row_marks *marks)
{
    vec_resize(&marks->by_node, engine->node_self.count);
    walk_callers((struct tree_walk){.engine = engine, .wanted = table, .marks = marks});
}

/* Returns each node's total, less the stacks that go on to call the function again. Its callees
 * and its own cost then add up to its total, through any recursion. The caller frees that. */
static int64_t *weigh_innermost(const struct query_engine *engine, uint32_t function,
                                bool drops_signs)
{
    int64_t *weights = copy_selves(engine, drops_signs);

    for (size_t id = engine->node_self.count - 1; id; id--) {
        const struct call_node *node = &engine->tree.nodes.items[id];

        if (weights[id] && node->function != function)
            cells_add_to(&weights[node->parent], weights[id]);
    }
    return weights;
}

/* Adds the row that heads a section. Returns whether the section is open. */
static bool add_heading(struct tree_walk *walk, struct row row, enum section_key key)
{
    const struct tree_shape *shape = &walk->wanted->shape;

    row.key = key;
    row.name = key == KEY_CALLERS ? "[called by]" : "[calls]";
    row.has_children = true;
    row.is_caller = key == KEY_CALLERS;
    row.is_open = !shape->is_open || shape->is_open(shape->context, &row, &walk->wanted->scale);
    if (walk->table)
        vec_push(&walk->table->rows, row);
    return row.is_open;
}

static void walk_details(struct tree_walk up, uint32_t function)
{
    const struct query_engine *engine = up.engine;
    AUTO_FREE int64_t *innermost = weigh_innermost(engine, function, false);
    AUTO_FREE int64_t *innermost_bulks =
        engine->node_bulk.count ? weigh_innermost(engine, function, true) : NULL;
    struct tree_walk down = up;
    struct row heading = table_plain_row(0, "");

    up.goes_up = true;
    up.weights = engine->node_total.items;
    up.bulks = query_bulks(engine);
    down.weights = innermost;
    down.bulks = innermost_bulks;
    down.barrier = function;
    for (uint32_t id = 1; id < engine->node_self.count; id++) {
        const struct call_node *node = &engine->tree.nodes.items[id];

        if (node->function != function || !up.bulks[id])
            continue;
        cells_add_to(&heading.self, engine->node_self.items[id]);
        tree_walk_start_at(&down, id, id);
        if (node->is_first_of_function) {
            cells_add_to(&heading.total, engine->node_total.items[id]);
            cells_add_to(&heading.bulk, up.bulks[id]);
            tree_walk_start_at(&up, node->parent, id);
        }
    }
    up.base = down.base = heading.bulk;
    if (!down.start_list || !add_heading(&up, heading, KEY_CALLERS))
        up.start_list = 0;
    tree_walk_run(&up, KEY_CALLERS, 1);
    if (!down.start_list || !add_heading(&down, heading, KEY_CALLEES))
        down.start_list = 0;
    tree_walk_run(&down, KEY_CALLEES, 1);
}

static void build_details(const struct query_engine *engine, struct table *table)
{
    walk_details((struct tree_walk){.engine = engine, .wanted = table, .table = table},
                 table_find_function(engine, table->subject_key));
}

static void mark_details(const struct query_engine *engine, const struct table *table,
                         struct row_marks *marks)
{
    uint32_t function = table_find_function(engine, table->subject_key);
    uint64_t headings = 0;
    uint64_t callees = 0;
    size_t first_callee = 0;

    while (first_callee < table->rows.count && table->rows.items[first_callee++].key != KEY_CALLEES)
        continue;
    for (size_t i = 0; i < marks->count; i++) {
        headings |= (uint64_t)!marks->rows[i].depth << i;
        callees |= (uint64_t)(marks->rows + i >= table->rows.items + first_callee) << i;
    }
    vec_resize(&marks->by_node, engine->node_self.count);
    walk_details((struct tree_walk){.engine = engine, .wanted = table, .marks = marks}, function);
    for (size_t id = 1; id < marks->by_node.count; id++)
        marks->by_node.items[id] |=
            engine->tree.nodes.items[id].function == function ? headings : 0;
    inherit_marks(engine, marks, function, callees);
}

/* A row is open if what it calls weighs a fifth of everything. That shows the hot paths and little
 * else. */
static bool opens_callees(const struct table *table, const struct row *row)
{
    return ((double)row->bulk - (double)cells_magnitude(row->self)) * OPEN_ABOVE_FRACTION >=
           (double)table->scale.bulk;
}

/* Of callers, the nearest say most. */
static bool opens_callers(const struct table *table, const struct row *row)
{
    return row->depth < OPEN_CALLER_LEVELS &&
           (double)row->bulk * OPEN_ABOVE_FRACTION >= (double)table->scale.bulk;
}

static bool opens_details(const struct table *table, const struct row *row)
{
    return !row->depth || (row->depth < OPEN_CALLER_LEVELS &&
                           (double)row->bulk * 2 > (double)table->rows.items[0].bulk);
}

const struct view view_tree = {
    .name = "tree",
    .title = "Tree",
    .subject = "call path",
    .is_tree = true,
    .shown = {&column_total, &column_self, &column_trend, &column_function, &column_module},
    .optional = {&column_trend},
    .exported = {&column_depth, &column_function, &column_module, &column_self, &column_total},
    .naming = {&column_depth, &column_function, &column_module},
    .build = build_tree,
    .mark = mark_tree,
    .needs_only_names = true,
    .hinted_keys = "e",
    .starts_folded = true,
    .reveals_matches = true,
    .starts_open = opens_callees,
};

const struct view view_callers = {
    .name = "callers",
    .title = "Callers",
    .subject = "function and its callers",
    .is_tree = true,
    .shown = {&column_path_share, &column_trend, &column_function, &column_module},
    .optional = {&column_trend},
    .exported = {&column_depth, &column_function, &column_module, &column_self, &column_total},
    .naming = {&column_depth, &column_function, &column_module},
    .build = build_callers,
    .mark = mark_callers,
    .needs_only_names = true,
    .starts_open = opens_callers,
};

/* The screen draws it; in a report it is the tree. */
const struct view view_flame = {
    .name = "flame",
    .title = "Flame",
    .subject = "call path",
    .is_tree = true,
    .shown = {&column_total, &column_self, &column_function, &column_module},
    .exported = {&column_depth, &column_function, &column_module, &column_self, &column_total},
    .naming = {&column_depth, &column_function, &column_module},
    .build = build_tree,
    .needs_only_names = true,
    .pane = PANE_FLAME,
    .hinted_keys = "I",
    .inverse = &view_callers,
};

COLUMN_GETTER(get_callee_self, .number = row->self, .is_missing = row->is_caller)

static const struct column column_through = {
    NULL,
    "TOTAL",
    "the function's total, as far as it came by this caller or went to this callee",
    COLUMN_SHARE,
    column_get_total,
    NULL};
static const struct column column_callee_self = {
    NULL, "SELF", "the part of that in the row's own code", COLUMN_SHARE, get_callee_self, NULL};

const struct view view_details = {
    .title = "Details",
    .is_tree = true,
    .shown = {&column_through, &column_callee_self, &column_trend, &column_function,
              &column_module},
    .optional = {&column_trend},
    .naming = {&column_depth, &column_function, &column_module},
    .build = build_details,
    .mark = mark_details,
    .is_about_function = true,
    .hinted_keys = "s",
    .starts_open = opens_details,
};
