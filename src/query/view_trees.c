/* The call tree from the top down, and from the bottom up. Both list only the open rows' children,
 * and neither recurses, since a stack can be thousands of frames deep. */
#include "query/view.h"

#include "base/map.h"

enum {
    PART_ROWS = 16384,
};

/* A row that is yet to be listed, with the work from which its children come. */
struct pending {
    struct row row; /* first, so that it sorts as a row */
    size_t work;
};

typedef VEC(struct pending) pending_vec;

struct tree_walk {
    const struct query_engine *engine;
    struct table *table;
    pending_vec pending;
    bool has_listed;
    bool has_threshold; /* under a limit, rows no heavier than the next can't stay */
    int64_t threshold;
    /* Appends the children of some work to `pending`, with all but `key` and `depth` set. */
    void (*add_children)(struct tree_walk *walk, size_t work);

    /* From the top down, work is a call node. */
    u32_vec first_child;
    u32_vec next_sibling;

    /* From the bottom up, work is a list of strands: amounts, each at some call node. */
    VEC(struct strand) strands;
    struct map pending_of_function;
};

struct strand {
    int64_t weight;
    uint32_t node;
    uint32_t next; /* in its list, or 0 */
};

/* Orders the new children so that the first one is taken next. */
static void expand(struct tree_walk *walk, size_t work, uint64_t parent_key, uint32_t depth)
{
    size_t first = walk->pending.count;

    walk->add_children(walk, work);

    size_t count = walk->pending.count - first;

    if (!count)
        return;

    struct pending *children = walk->pending.items + first;

    for (size_t i = 0; i < count; i++) {
        children[i].row.key = hash_mix(parent_key * 31, children[i].row.key);
        children[i].row.depth = depth;
    }
    table_sort(walk->table, children, count, sizeof *children);
    for (size_t i = 0; i < count / 2; i++) {
        struct pending swapped = children[i];

        children[i] = children[count - 1 - i];
        children[count - 1 - i] = swapped;
    }
}

static void make_room(struct tree_walk *walk)
{
    struct table *table = walk->table;

    if (table->limit && table->rows.count >= 2 * table->limit) {
        walk->threshold = table_keep_heaviest(table);
        walk->has_threshold = true;
    } else if (!table->limit && table->take_part && table->rows.count >= PART_ROWS) {
        table->take_part(table->context, table);
        table->rows.count = 0;
    }
}

static void list_rows(struct tree_walk *walk, size_t root)
{
    struct table *table = walk->table;

    expand(walk, root, 0, 0);
    while (walk->pending.count) {
        struct pending next = walk->pending.items[--walk->pending.count];

        if (walk->has_threshold && next.row.total <= walk->threshold)
            continue;
        make_room(walk);
        walk->has_listed = true;
        next.row.is_open =
            next.row.has_children &&
            (!table->is_open || table->is_open(table->context, &next.row, &table->scale));
        vec_push(&table->rows, next.row);
        if (next.row.is_open)
            expand(walk, next.work, next.row.key, next.row.depth + 1);
    }
    vec_free(&walk->pending);
    vec_free(&walk->first_child);
    vec_free(&walk->next_sibling);
    vec_free(&walk->strands);
}

static void add_callees(struct tree_walk *walk, size_t parent)
{
    const struct query_engine *engine = walk->engine;

    for (uint32_t node = walk->first_child.items[parent]; node;
         node = walk->next_sibling.items[node]) {
        struct pending child = {table_function_row(engine, engine->tree.nodes.items[node].function),
                                node};

        child.row.self = engine->node_self.items[node];
        child.row.total = engine->node_total.items[node];
        child.row.has_children = walk->first_child.items[node] != 0;
        vec_push(&walk->pending, child);
    }
}

static void build_tree(const struct query_engine *engine, const struct query *query,
                       struct table *table)
{
    struct tree_walk walk = {.engine = engine, .table = table, .add_children = add_callees};

    (void)query;
    vec_resize(&walk.first_child, engine->tree.nodes.count);
    vec_resize(&walk.next_sibling, engine->tree.nodes.count);
    for (uint32_t node = (uint32_t)engine->tree.nodes.count - 1; node; node--) {
        uint32_t *first = &walk.first_child.items[engine->tree.nodes.items[node].parent];

        if (engine->node_total.items[node] || engine->node_self.items[node] ||
            walk.first_child.items[node]) {
            walk.next_sibling.items[node] = *first;
            *first = node;
        }
    }
    list_rows(&walk, 0);
}

/* Splits a list by the function that each strand is at, and moves the strands on to the callers. */
static void add_callers(struct tree_walk *walk, size_t list)
{
    const struct call_tree *tree = &walk->engine->tree;
    bool is_top = !walk->has_listed;

    for (uint32_t id = (uint32_t)list, next; id; id = next) {
        struct strand *strand = &walk->strands.items[id];
        const struct call_node *node = &tree->nodes.items[strand->node];

        next = strand->next;
        if (!map_get(&walk->pending_of_function, node->function)) {
            vec_push(&walk->pending,
                     (struct pending){table_function_row(walk->engine, node->function), 0});
            map_put(&walk->pending_of_function, node->function, walk->pending.count);
        }

        struct pending *caller =
            &walk->pending.items[map_get(&walk->pending_of_function, node->function) - 1];

        caller->row.total = cells_add(caller->row.total, strand->weight);
        caller->row.self = is_top ? caller->row.total : 0;
        if (node->parent) {
            *strand = (struct strand){strand->weight, node->parent, (uint32_t)caller->work};
            caller->work = id;
            caller->row.has_children = true;
        }
    }
    map_free(&walk->pending_of_function);
}

static void build_callers(const struct query_engine *engine, const struct query *query,
                          struct table *table)
{
    struct tree_walk walk = {.engine = engine, .table = table, .add_children = add_callers};

    (void)query;
    vec_resize(&walk.strands, 1);
    for (uint32_t node = 1; node < engine->tree.nodes.count; node++)
        if (engine->node_self.items[node])
            vec_push(&walk.strands, (struct strand){engine->node_self.items[node], node,
                                                    (uint32_t)walk.strands.count - 1});
    list_rows(&walk, walk.strands.count - 1);
}

const struct view view_tree = {
    .name = "tree",
    .title = "Tree",
    .subject = "call path",
    .is_tree = true,
    .shown = {&column_total, &column_self, &column_function, &column_module},
    .exported = {&column_depth, &column_function, &column_module, &column_self, &column_total},
    .build = build_tree,
};

const struct view view_callers = {
    .name = "callers",
    .title = "Callers",
    .subject = "function and its callers",
    .is_tree = true,
    .shown = {&column_path_share, &column_function, &column_module},
    .exported = {&column_depth, &column_function, &column_module, &column_self, &column_total},
    .build = build_callers,
};
