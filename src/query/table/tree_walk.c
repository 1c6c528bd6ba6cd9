#include "query/table/tree_walk.h"

enum {
    PART_ROWS = 16384,
    CHAIN_LOSS_FRACTION = 20,
};

/* The terms that have come to one function. */
struct group {
    int64_t total;
    int64_t self;
    int64_t bulk;
    uint32_t list;
    bool has_children;
    bool absorbs_cycles;
};

static uint32_t add_term(struct tree_walk *walk, struct term term)
{
    vec_resize(&walk->terms, MAX(walk->terms.count, 1));
    vec_push(&walk->terms, term);
    return (uint32_t)walk->terms.count - 1;
}

void tree_walk_start_at(struct tree_walk *walk, uint32_t node, uint32_t origin)
{
    walk->start_list = add_term(walk, (struct term){node, origin, walk->start_list});
}

static struct group *join_group(struct tree_walk *walk, uint32_t function, uint32_t id)
{
    struct group *group = &walk->groups[function];
    struct term *term = &walk->terms.items[id];

    if (!group->list)
        vec_push(&walk->grouped, function);
    cells_add_to(&group->total, walk->weights[term->origin]);
    cells_add_to(&group->bulk, walk->bulks[term->origin]);
    term->next = group->list;
    group->list = id;
    return group;
}

static void group_callees(struct tree_walk *walk, uint32_t parent)
{
    const struct call_tree *tree = &walk->engine->tree;
    const int64_t *selves = walk->engine->node_self.items;

    for (uint32_t id = tree->links.items[parent].first_child; id;
         id = tree->links.items[id].next_sibling) {
        const struct call_node *node = &tree->nodes.items[id];

        if ((!walk->bulks[id] && !selves[id]) || node->function == walk->barrier)
            continue;

        struct group *group =
            join_group(walk, node->function, add_term(walk, (struct term){id, id, 0}));

        cells_add_to(&group->self, selves[id]);
        group->has_children |= walk->bulks[id] != cells_magnitude(selves[id]);
        group->absorbs_cycles |= node->absorbs_cycles && walk->engine->query.folds_recursion;
    }
}

/* Moves the term on to the caller. One that has none is at node 0, and goes no further. */
static void group_caller(struct tree_walk *walk, uint32_t id)
{
    struct term *term = &walk->terms.items[id];
    const struct call_node *node = &walk->engine->tree.nodes.items[term->node];

    if (!term->node)
        return;

    struct group *group = join_group(walk, node->function, id);

    if (term->node == term->origin)
        group->self = group->total;
    group->has_children |= node->parent != 0;
    term->node = node->parent;
}

/* A light row is listed if it is much of its parent, so that opening a row shows something. */
static bool is_listed(const struct tree_walk *walk, const struct group *group, uint64_t key,
                      const struct row *parent)
{
    const struct tree_shape *shape = &walk->wanted->shape;
    uint32_t depth = parent->depth + 1;
    int64_t min_total = parent->bulk > 0 ? MIN(walk->min_total, parent->bulk / 4) : walk->min_total;

    if (depth < shape->focus_count)
        return key == shape->focus[depth];
    return cells_magnitude(group->bulk) >= min_total;
}

/* Appends a row's children to the pending rows, in no order. That uses up its list. */
static void add_children(struct tree_walk *walk, const struct row *parent)
{
    for (uint32_t id = parent->id, next; id; id = next) {
        next = walk->terms.items[id].next;
        if (walk->goes_up)
            group_caller(walk, id);
        else
            group_callees(walk, walk->terms.items[id].node);
    }
    for (size_t i = 0; i < walk->grouped.count; i++) {
        uint32_t function = walk->grouped.items[i];
        struct group group = walk->groups[function];
        uint64_t key =
            table_path_key(parent->key, walk->engine->tree.functions.items[function].key);

        walk->groups[function] = (struct group){0};
        if (!is_listed(walk, &group, key, parent))
            continue;

        struct row row = table_function_row(walk->engine, function);

        row.key = key;
        row.id = group.list;
        row.depth = parent->depth + 1;
        row.self = group.self;
        row.total = group.total;
        row.bulk = group.bulk;
        row.has_children = group.has_children;
        row.is_caller = walk->goes_up;
        row.absorbs_cycles = group.absorbs_cycles;
        vec_push(&walk->pending, row);
    }
    walk->grouped.count = 0;
}

/* Orders the rows from `first` on so that the first of them is taken next. */
static void order_children(struct tree_walk *walk, size_t first)
{
    size_t count = walk->pending.count - first;

    table_sort(walk->wanted, &walk->pending, first, &walk->spare);

    struct row *children = walk->pending.items + first;

    for (size_t i = 0; i < count / 2; i++) {
        struct row swapped = children[i];

        children[i] = children[count - 1 - i];
        children[count - 1 - i] = swapped;
    }
}

/* The hot path ends where a row itself outweighs its heaviest child. */
static void pass_on_heat(struct tree_walk *walk, const struct row *row, size_t first)
{
    struct row *heaviest = NULL;

    for (size_t i = first; i < walk->pending.count; i++)
        if (!heaviest || walk->pending.items[i].total >= heaviest->total)
            heaviest = &walk->pending.items[i];
    if (heaviest && (walk->goes_up || heaviest->total >= row->self))
        heaviest->is_hot = true;
}

static void make_room(struct tree_walk *walk)
{
    struct table *table = walk->table;

    if (table->limit && table->rows.count >= 2 * table->limit) {
        walk->cutoff = table_keep_heaviest(table);
        walk->has_cutoff = true;
    } else if (!table->limit && table->take_part && table->rows.count >= PART_ROWS) {
        table->take_part(table->context, table);
        table->rows.count = 0;
    }
}

static void mark_terms(struct tree_walk *walk, const struct row *row)
{
    for (size_t i = 0; i < walk->marks->count; i++)
        for (uint32_t id = walk->marks->rows[i].key == row->key ? row->id : 0; id;
             id = walk->terms.items[id].next)
            walk->marks->by_node.items[walk->terms.items[id].origin] |= UINT64_C(1) << i;
}

/* A row gives way to its only child if nothing else in it would be listed. Going up, the first row
 * stays, since it is what its callers are about. */
static bool gives_way(const struct tree_walk *walk, const struct row *row, size_t first)
{
    return walk->wanted->shape.folds_chains && row->key != walk->wanted->shape.kept_key &&
           walk->pending.count == first + 1 && !(walk->goes_up && !row->depth) &&
           vec_last(&walk->pending).has_children && row->chain_count < UINT16_MAX &&
           (double)row->bulk - (double)vec_last(&walk->pending).bulk <
               MAX(MIN((double)walk->min_total, (double)row->bulk / CHAIN_LOSS_FRACTION), 1);
}

static void set_min_total(struct tree_walk *walk, int64_t base)
{
    double amount = (double)base * walk->wanted->shape.min_share;

    walk->min_total = (int64_t)(amount < 0 ? -amount : amount);
}

static void take_row(struct tree_walk *walk, struct row row)
{
    const struct tree_shape *shape = &walk->wanted->shape;
    size_t first = walk->pending.count;

    row.is_hot |= shape->hot_key && row.key == shape->hot_key;
    row.is_open = row.has_children && (row.is_hot || !shape->is_open ||
                                       shape->is_open(shape->context, &row, &walk->wanted->scale));
    if (row.depth + 1 == shape->focus_count)
        set_min_total(walk, row.bulk);
    if (walk->marks)
        mark_terms(walk, &row);
    if (row.is_open)
        add_children(walk, &row);
    if (row.is_hot)
        pass_on_heat(walk, &row, first);
    if (row.is_open && gives_way(walk, &row, first)) {
        vec_last(&walk->pending).depth = row.depth;
        vec_last(&walk->pending).chain_count = row.chain_count + 1;
        return;
    }
    order_children(walk, first);
    if (walk->table) {
        make_room(walk);
        vec_push(&walk->table->rows, row);
    }
}

void tree_walk_run(struct tree_walk *walk, uint64_t parent_key, uint32_t depth)
{
    walk->groups = memory_zeroed(walk->engine->tree.functions.count, sizeof *walk->groups);
    walk->bulks = walk->bulks ? walk->bulks : walk->weights;
    vec_reserve(&walk->pending, 1);
    set_min_total(walk, walk->base);
    add_children(walk,
                 &(struct row){.key = parent_key, .id = walk->start_list, .depth = depth - 1});
    order_children(walk, 0);
    while (walk->pending.count) {
        struct row row = walk->pending.items[--walk->pending.count];

        if (!walk->has_cutoff || row.bulk > walk->cutoff)
            take_row(walk, row);
    }
    free(walk->groups);
    vec_free(&walk->grouped);
    vec_free(&walk->pending);
    vec_free(&walk->spare);
    vec_free(&walk->terms);
}
