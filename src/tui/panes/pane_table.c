/* The pane of every list and tree. */
#include "tui/model/navigate.h"
#include "tui/panes/page.h"
#include "tui/panes/table_widget.h"

enum fold {
    FOLD_UNCHOSEN,
    FOLD_OPEN,
    FOLD_CLOSED,
};

#define QUICK_TRENDS_NS (4 * NS_PER_MS)

static const double thresholds[] = {0, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1};

static bool is_on_path(const struct pane *pane, uint64_t key)
{
    for (size_t i = 0; i < pane->path.count; i++)
        if (pane->path.items[i] == key)
            return true;
    return false;
}

static bool is_open(void *context, const struct row *row, const struct scale *scale)
{
    const struct model *model = context;
    const struct pane *pane = model_data_pane(model);
    enum fold fold = (enum fold)map_get(&pane->folds, row->key);

    (void)scale;
    if (fold || is_on_path(pane, row->key))
        return fold != FOLD_CLOSED;
    return pane->view->starts_open ? pane->view->starts_open(&model->table, row) : row->is_open;
}

static size_t sort_index_of(const struct model *model, const struct pane *pane)
{
    size_t index = 0;

    if (pane->has_chosen_sort || !pane->view->wall_sort || !metric_get(model->metric)->has_states ||
        model->engine.query.only.hides_idle || query_picks_stacks(&model->engine.query.only))
        return pane->sort_index;
    while (pane->view->shown[index] != pane->view->wall_sort)
        index++;
    return index;
}

static void fill(struct model *model, struct pane *pane, uint64_t hot_key)
{
    struct table *table = &model->table;
    double min_share = thresholds[model->threshold];

    if (!model->search.text[0])
        pane->path.count = 0;
    table->sort = pane->view->has_fixed_order
                      ? NULL
                      : model_layout(model, pane->view).shown[sort_index_of(model, pane)];
    table->is_reversed = pane->is_reversed;
    table->shape = (struct tree_shape){
        .is_open = is_open,
        .context = model,
        .min_share = pane->path.count ? MIN(min_share, pane->path_share) : min_share,
        .folds_chains = pane->folds_chains && !pane->path.count && !hot_key,
        .kept_key = pane->cursor.follows_row ? pane->cursor.key : 0,
        .hot_key = hot_key};
    table->file = pane->file;
    table->text = (struct source_text){pane->lines.items, pane->lines.count};
    model_fill_table(model);
}

static void build(struct model *model, struct pane *pane)
{
    fill(model, pane, 0);
    cursor_find(&pane->cursor, &model->table.rows);
}

/* On a large profile a key is answered first, and the trends follow. */
static const struct trend *get_trends(void *context, size_t first, size_t count)
{
    struct model *model = context;
    uint64_t start_ns = clock_now_ns();

    if (model->trends_first == first && model->trends.rows.count == count)
        return model->trends.rows.items;
    if (model->is_hurried && model->trends_cost_ns > QUICK_TRENDS_NS) {
        model->owes_trends = true;
        return NULL;
    }
    trends_measure(&model->trends, &model->engine, &model->table, first, count);
    model->trends_first = first;
    model->trends_cost_ns = clock_now_ns() - start_ns;
    return model->trends.rows.items;
}

static bool has_threshold(const struct pane *pane)
{
    return pane->view->is_tree && !pane->view->has_fixed_order;
}

static void draw(struct terminal *terminal, struct model *model, struct pane *pane, int y,
                 int end_y)
{
    char remark[48] = "";
    struct table_widget widget = {&model->table, &pane->cursor, model->search.text,
                                  remark,        get_trends,    model};

    if (has_threshold(pane) && model->threshold)
        snprintf(remark, sizeof remark, " over %g%%", 100 * thresholds[model->threshold]);
    if (pane->note.message[0] && y + 1 < end_y)
        terminal_printf(terminal, y++, 1, STYLE_WARNING, "%s", pane->note.message);
    table_widget_draw(terminal, &widget, y, end_y);
    if (!model->table.rows.count && y < end_y)
        page_draw_remark(terminal, y, end_y,
                         pane->subject_key && model->table.scale.total
                             ? pane->view->is_outline ? "It was not seen in use in this range."
                                                      : "It is in no stack in this range."
                             : model_explain_emptiness(model).text);
}

static void set_open(struct model *model, struct pane *pane, bool is_now_open)
{
    const struct row *row = model_selected_row(model);

    cursor_select(&pane->cursor, &model->table.rows, pane->cursor.index);
    map_put(&pane->folds, row->key, is_now_open ? FOLD_OPEN : FOLD_CLOSED);
    model_rebuild(model);
}

static void move(struct model *model, struct pane *pane, enum motion motion)
{
    const struct row *row = model_selected_row(model);
    struct cursor *cursor = &pane->cursor;
    const row_vec *rows = &model->table.rows;

    if (!row)
        return;
    if (motion == (row->is_open ? MOVE_LEFT : MOVE_RIGHT) && row->has_children)
        set_open(model, pane, !row->is_open);
    else if (motion == MOVE_LEFT)
        cursor_select(cursor, rows, cursor_find_parent(rows, cursor->index));
    else if (motion == MOVE_RIGHT)
        cursor_select(cursor, rows, cursor->index + row->is_open);
    else
        cursor_select(cursor, rows, cursor_step(cursor->index, cursor->page_rows, motion));
    cursor->follows_row = motion != MOVE_FIRST;
}

static void enter(struct model *model, struct pane *pane)
{
    const struct row *row = model_selected_row(model);

    cursor_select(&pane->cursor, &model->table.rows, pane->cursor.index);
    if (row && row->has_children && !row->function)
        set_open(model, pane, !row->is_open);
    else
        navigate_open_row(model);
}

static void reverse(struct model *model, struct pane *pane)
{
    pane->is_reversed ^= !pane->view->has_fixed_order;
    pane->cursor.follows_row &= pane->view->has_fixed_order;
    model_rebuild(model);
}

static void sort_by(struct model *model, struct pane *pane, size_t index)
{
    if (pane->view->has_fixed_order || model->table.layout->shown[index] == &column_trend)
        return;
    pane->is_reversed = index == sort_index_of(model, pane) && !pane->is_reversed;
    pane->has_chosen_sort = true;
    pane->sort_index = index;
    pane->cursor.follows_row = false;
    model_rebuild(model);
}

static void move_sort(struct model *model, struct pane *pane, bool goes_right)
{
    size_t index = sort_index_of(model, pane);
    size_t count = 1;

    while (model->table.layout->shown[count])
        count++;
    do
        index = (index + (goes_right ? 1 : count - 1)) % count;
    while (model->table.layout->shown[index] == &column_trend);
    sort_by(model, pane, index);
}

static void click(struct model *model, struct pane *pane, struct spot spot)
{
    if (spot.kind == SPOT_HEADING && spot.index < VIEW_MAX_COLUMNS &&
        model->table.layout->shown[spot.index])
        sort_by(model, pane, spot.index);
    else if (spot.kind == SPOT_ROW && spot.index == pane->cursor.index)
        enter(model, pane);
    else if (spot.kind == SPOT_ROW)
        cursor_select(&pane->cursor, &model->table.rows, spot.index);
}

static void adjust(struct model *model, struct pane *pane, bool shows_more)
{
    if (!has_threshold(pane))
        error_format(&model->message, "Those keys work in trees, and in History.");
    else if (shows_more && model->threshold)
        model->threshold--;
    else if (!shows_more && model->threshold + 1 < ARRAY_COUNT(thresholds))
        model->threshold++;
    model_rebuild(model);
}

static void open_hot_path(struct model *model, struct pane *pane)
{
    const struct row *start = model_selected_row(model);
    const row_vec *rows = &model->table.rows;

    if (start && !start->function && start->is_open && pane->cursor.index + 1 < rows->count)
        start++;
    if (!start || model->comparison)
        return;
    fill(model, pane, start->key);
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->items[i].is_hot) {
            map_put(&pane->folds, rows->items[i].key, FOLD_OPEN);
            cursor_select(&pane->cursor, rows, i);
        }
    }
    model_rebuild(model);
}

/* Opens the way to the heaviest call of a function that matches. */
static void reveal_match(struct model *model, struct pane *pane)
{
    const struct query_engine *engine = &model->engine;
    const struct call_tree *tree = &engine->tree;
    AUTO_FREE bool *matches = model_find_matches(model);
    const int64_t *bulks = query_bulks(engine);
    uint32_t best = 0;
    AUTO_FREE u32_vec nodes = {0};

    for (uint32_t id = 1; id < engine->node_total.count; id++)
        if (bulks[id] > (best ? bulks[best] : 0) && matches[tree->nodes.items[id].function])
            best = id;
    for (uint32_t id = best; id; id = tree->nodes.items[id].parent)
        vec_push(&nodes, id);
    for (uint64_t key = 0; nodes.count;) {
        key = table_path_key(key, call_tree_function_of(tree, nodes.items[--nodes.count])->key);
        vec_push(&pane->path, key);
        map_remove(&pane->folds, key);
    }
    pane->path_share = best && bulks[0] > 0 ? 0.99 * (double)bulks[best] / (double)bulks[0] : 0;
    model_rebuild(model);
}

static bool search(struct model *model, struct pane *pane, int direction)
{
    if (!direction && pane->path.count) {
        pane->path.count = 0;
        model_rebuild(model);
    }
    if (cursor_search(&pane->cursor, &model->table.rows, model->search.text, direction))
        return true;
    if (!pane->view->reveals_matches || !model->search.text[0] || pane->path.count)
        return false;
    reveal_match(model, pane);
    return cursor_search(&pane->cursor, &model->table.rows, model->search.text, 0);
}

const struct pane_kind pane_table = {
    .build = build,
    .draw = draw,
    .move = move,
    .click = click,
    .enter = enter,
    .enter_hint = navigate_row_hint,
    .adjust = adjust,
    .reverse = reverse,
    .move_sort = move_sort,
    .open_hot_path = open_hot_path,
    .search = search,
};
