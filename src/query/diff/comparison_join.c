/* Fills a view from both sides of a comparison, and joins the rows. */
#include "query/diff/comparison.h"

#include "base/text.h"

enum {
    PARENT_FRACTION =
        4, /* as in a tree of one side, a row that is this much of its parent is listed */
};

#define LIMITED_OPEN_SHARE 1e-4

/* A row that is open on either side has to be so on both. */
struct opening {
    struct tree_shape wanted;
    double min_share;
    struct map keys;
};

struct joined {
    struct row row;
    struct change change;
    bool is_estimate;
    double error; /* a change that is less is noise too */
    /* Each is 1 + an index, or 0: */
    uint32_t parent;
    uint32_t first_child;
    uint32_t next_sibling;
};

struct join {
    struct comparison *comparison;
    struct table *table;
    bool is_tree;
    VEC(struct joined) rows;
    struct map by_identity;
    struct map new_functions; /* by their keys */
    uint32_t first_root;
};

static bool is_open(void *context, const struct row *row, const struct scale *scale)
{
    struct opening *opening = context;

    if (opening->wanted.is_open ? opening->wanted.is_open(opening->wanted.context, row, scale)
                                : (double)row->bulk >= opening->min_share * (double)scale->bulk)
        map_put(&opening->keys, row->key, 1);
    return map_get(&opening->keys, row->key);
}

#define SWAP(left, right)                                                                          \
    do {                                                                                           \
        __typeof__(left) swapped_ = (left);                                                        \
                                                                                                   \
        (left) = (right);                                                                          \
        (right) = swapped_;                                                                        \
    } while (0)

/* It is filled in the caller's table, at whose rows the shape may look. */
static void fill_side(struct comparison_side *side, struct table *table)
{
    table_fill(table, side->engine);
    side->table.scale = table->scale;
    SWAP(side->table.rows, table->rows);
    SWAP(side->table.texts, table->texts);
    SWAP(side->table.data, table->data);
}

static void fill_sides(const struct join *join)
{
    struct table *table = join->table;
    const struct table wanted = *table;
    struct opening opening = {wanted.shape, wanted.limit ? LIMITED_OPEN_SHARE : 0, {0}};

    table->shape = (struct tree_shape){.is_open = is_open,
                                       .context = &opening,
                                       .focus = wanted.shape.focus,
                                       .focus_count = wanted.shape.focus_count};
    table->sort = NULL;
    table->limit = 0;
    table->take_part = NULL;
    for (size_t pass = 0; pass < SIDE_COUNT + (size_t)join->is_tree; pass++)
        fill_side(&join->comparison->sides[pass % SIDE_COUNT], table);
    table->shape = wanted.shape;
    table->sort = wanted.sort;
    table->limit = wanted.limit;
    table->take_part = wanted.take_part;
    map_free(&opening.keys);
}

/* A function's key stands for its name and its module. Builds are in different folders. */
static uint64_t identify(const struct view *view, const struct call_tree *tree,
                         const struct row *row)
{
    uint64_t identity = row->function ? tree->functions.items[row->function].key : 0;

    for (const struct column *const *next = view->naming; *next; next++) {
        const struct column *column = *next;
        struct datum datum = column->get(row);
        const char *text = column == &column_file || column == &column_source
                               ? text_base_name(row->file)
                               : datum.text;

        if (column->type == COLUMN_NAME && !column->key)
            continue; /* it only shows what other columns hold */
        if (column == &column_module_name)
            identity = call_tree_module_stem(text);
        else if (!row->function || (column->type != COLUMN_NAME && column != &column_module))
            identity =
                hash_mix(identity, text ? hash_bytes(text, strlen(text)) : (uint64_t)datum.number);
    }
    return identity;
}

static uint32_t find_row(struct join *join, uint64_t identity, const struct row *row,
                         uint32_t parent)
{
    uint32_t number = (uint32_t)map_get(&join->by_identity, identity);

    if (number)
        return number;
    vec_push(&join->rows, (struct joined){.row = *row, .parent = parent});
    number = (uint32_t)join->rows.count;
    map_put(&join->by_identity, identity, number);

    uint32_t *first = parent ? &join->rows.items[parent - 1].first_child : &join->first_root;

    vec_last(&join->rows).next_sibling = *first;
    *first = number;
    return number;
}

/* A joined row's function is one of the new side's, where it has any. */
static void add_side(struct join *join, size_t index)
{
    const struct comparison_side *side = &join->comparison->sides[index];
    const struct call_tree *tree = &side->engine->tree;
    const struct view *view = join->table->view;
    AUTO_FREE u32_vec path = {0};

    for (size_t i = 0; i < side->table.rows.count; i++) {
        struct row row = side->table.rows.items[i];
        uint64_t identity = join->is_tree ? row.key : identify(view, tree, &row);
        int64_t amount = view->measure ? view->measure(&row, side->engine->query.metric)
                                       : view->shown[0]->get(&row).number;

        if (index == SIDE_OLD && row.function)
            row.function =
                (uint32_t)map_get(&join->new_functions, tree->functions.items[row.function].key);
        row.key = view->has_fixed_order ? row.key : identity;
        vec_resize(&path, join->is_tree ? row.depth : 0);
        vec_push(&path, find_row(join, identity, &row, path.count ? vec_last(&path) : 0));

        struct joined *joined = &join->rows.items[vec_last(&path) - 1];

        cells_add_to(&joined->change.amounts[index], amount);
        cells_add_to(&joined->change.totals[index], row.total);
        joined->is_estimate |= side->table.scale.is_estimate && !row.is_exact;
        if (view->measure_error)
            joined->error += view->measure_error(&row, side->engine->query.metric) * side->factor;
        joined->row.has_children |= row.has_children;
        joined->row.is_open |= row.is_open;
    }
}

/* A row's bulk is the largest change in it or below it. */
static void weigh_rows(struct join *join)
{
    struct comparison *comparison = join->comparison;

    vec_resize(&comparison->changes, join->rows.count);
    for (size_t i = 0; i < join->rows.count; i++) {
        struct row *row = &join->rows.items[i].row;

        comparison->changes.items[i] = comparison_weigh(comparison, join->rows.items[i].change,
                                                        join->rows.items[i].is_estimate);
        row->change = &comparison->changes.items[i];
        comparison->changes.items[i].is_noise |=
            (double)cells_magnitude(change_delta(row->change)) < join->rows.items[i].error;
        row->id = (uint32_t)i + 1;
        row->name_rank = 0;
        row->self = row->total = row->change->amounts[SIDE_NEW];
        row->bulk = cells_magnitude(change_delta(row->change));
    }
    for (size_t i = join->rows.count; i--;) {
        const struct joined *joined = &join->rows.items[i];
        int64_t *above = joined->parent ? &join->rows.items[joined->parent - 1].row.bulk : NULL;

        if (above)
            *above = MAX(*above, joined->row.bulk);
    }
}

static double larger_side(const struct change *change)
{
    return MAX((double)cells_magnitude(change->amounts[SIDE_OLD]),
               (double)cells_magnitude(change->amounts[SIDE_NEW]));
}

/* The first of them ends up last, to be taken next. Mere callers would crowd a short table. */
static void push_children(const struct join *join, row_vec *pending, uint32_t first, double least)
{
    struct table *table = join->table;
    size_t start = pending->count;

    for (uint32_t next = first; next; next = join->rows.items[next - 1].next_sibling) {
        const struct row *row = &join->rows.items[next - 1].row;
        bool is_caller = row->change->totals[SIDE_OLD] != row->change->totals[SIDE_NEW];

        if (row->depth < table->shape.focus_count ||
            (larger_side(row->change) >= least &&
             (larger_side(row->change) > 0 || row->has_children || (is_caller && !table->limit))))
            vec_push(pending, *row);
    }
    if (table->view->has_fixed_order && !table->view->is_ranked)
        vec_sort(pending, vec_compare_leading_key);
    else
        table_sort(table, pending, start, &table->spare_rows);
    for (size_t low = start, high = pending->count; low + 1 < high; low++, high--)
        SWAP(pending->items[low], pending->items[high - 1]);
}

static void list_rows(const struct join *join)
{
    struct table *table = join->table;
    double share = join->is_tree ? table->shape.min_share : 0;
    double least = share * larger_side(&join->comparison->whole);
    AUTO_FREE row_vec pending = {0};

    table->rows.count = 0;
    push_children(join, &pending, join->first_root, least);
    while (pending.count) {
        struct row row = pending.items[--pending.count];

        vec_push(&table->rows, row);
        if (row.depth + 1 == table->shape.focus_count)
            least = share * larger_side(row.change);
        if (join->is_tree)
            push_children(join, &pending, join->rows.items[row.id - 1].first_child,
                          MIN(least, larger_side(row.change) / PARENT_FRACTION));
    }
}

void comparison_fill(struct comparison *comparison, struct table *table)
{
    const struct call_tree *tree = &comparison->sides[SIDE_NEW].engine->tree;
    struct join join = {comparison, table,
                        .is_tree = table->view->is_tree && !table->view->has_fixed_order};

    fill_sides(&join);
    for (uint32_t id = 1; id < tree->functions.count; id++)
        map_put(&join.new_functions, tree->functions.items[id].key, id);
    for (size_t side = SIDE_COUNT; side-- && !comparison->is_void;)
        add_side(&join, side);
    weigh_rows(&join);
    comparison->layout = change_layout(table->view);
    table->layout = &comparison->layout;
    table->scale = comparison->sides[SIDE_NEW].table.scale;
    table->scale.total = comparison->whole.amounts[SIDE_NEW];
    table->scale.is_per_second = comparison->is_of_rates;
    list_rows(&join);
    if (table->limit && table->rows.count > table->limit)
        table_keep_heaviest(table);
    vec_free(&join.rows);
    map_free(&join.by_identity);
    map_free(&join.new_functions);
}
