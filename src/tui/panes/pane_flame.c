/* The flame graph. It hangs from the top, so that the callers come first as they do in the tree,
 * and boxes go by name, so that they keep their places. Inverted, it starts from the running
 * functions. */
#include "tui/panes/page.h"
#include "tui/panes/table_widget.h"

enum {
    MIN_LABEL_WIDTH = 4,
};

#define TRUNK_SHARE 0.98
#define LARGE_CHANGE 0.25

static bool is_open(void *context, const struct row *row, const struct scale *scale)
{
    const struct model *model = context;
    const struct pane *pane = model_data_pane(model);
    const row_vec *rows = &model->table.rows;
    int64_t base = pane->path.count && rows->count >= pane->path.count
                       ? rows->items[pane->path.count - 1].total
                       : scale->total;

    return row->depth < pane->path.count || (double)row->total * 2 * model->width >= (double)base;
}

/* The cursor starts at the widest root, or where nearly every stack shares its first frames, at the
 * last of them. */
static size_t find_trunk_end(const struct table *table)
{
    const struct row *rows = table->rows.items;
    size_t index = 0;

    for (size_t i = 1; i < table->rows.count; i++)
        if (rows[i].depth ? (double)rows[i].total >= TRUNK_SHARE * (double)table->scale.total
                          : rows[i].total > rows[index].total)
            index = i;
    return index;
}

static void build(struct model *model, struct pane *pane)
{
    struct table *table = &model->table;

    table->view = pane->is_reversed ? pane->view->inverse : pane->view;
    table->sort = &column_function;
    table->shape = (struct tree_shape){.is_open = is_open,
                                       .context = model,
                                       .min_share = 0.5 / MAX(model->width, 1),
                                       .focus = pane->path.items,
                                       .focus_count = pane->path.count};
    model_fill_table(model);
    cursor_find(&pane->cursor, &table->rows);
    if (!pane->cursor.follows_row)
        pane->cursor.index = find_trunk_end(table);
    if (model->search.text[0]) {
        AUTO_FREE bool *matches = model_find_matches(model);

        model->matched = query_sum_through(&model->engine, matches);
    }
}

struct box {
    int x;
    int width;
};

/* Returns each row's box. The caller frees them. */
static struct box *place_boxes(const struct model *model, const struct pane *pane)
{
    const row_vec *rows = &model->table.rows;
    struct box *boxes = memory_zeroed(rows->count, sizeof *boxes);
    struct room {
        double next;
        double end;
    } *rooms = memory_zeroed(rows->count + 1, sizeof *rooms); /* by depth, in columns */
    size_t zoomed = MIN(pane->path.count, rows->count);
    double base = (double)(zoomed ? rows->items[zoomed - 1].total : model->table.scale.total);

    rooms[0].end = model->width;
    for (size_t i = 0; i < rows->count && base > 0; i++) {
        struct room *room = &rooms[rows->items[i].depth];
        double width = (double)MAX(rows->items[i].total, 0) / base * model->width;

        room[1] = (struct room){room->next, MIN(room->next + width, room->end)};
        room->next = room[1].end;
        boxes[i].x = (int)(room[1].next + 0.5);
        boxes[i].width = (int)(room[1].end + 0.5) - boxes[i].x;
    }
    free(rooms);
    return boxes;
}

/* Red has grown, and blue has shrunk. */
static enum style style_change(const struct change *change)
{
    double delta = (double)change_delta(change);
    bool is_large = MAX(delta, -delta) >= LARGE_CHANGE * (double)change->amounts[SIDE_OLD];

    if (change->is_noise || delta == 0)
        return STYLE_BOX_MARKER;
    if (delta > 0)
        return is_large ? STYLE_BOX_MUCH_MORE : STYLE_BOX_MORE;
    return is_large ? STYLE_BOX_MUCH_LESS : STYLE_BOX_LESS;
}

static void draw_box(struct terminal *terminal, const struct model *model, size_t index, int y,
                     struct box box)
{
    const struct row *row = &model->table.rows.items[index];
    enum style style = index == model_pane(model)->cursor.index        ? STYLE_BOX_SELECTED
                       : cursor_matches(row->name, model->search.text) ? STYLE_BOX_MATCH
                       : row->change                                   ? style_change(row->change)
                       : row->name[0] == '[' && strcmp(row->name, "[kernel]") != 0
                           ? STYLE_BOX_MARKER
                           : terminal_box_style(row->module);

    terminal_fill_part(terminal, y, box.x, box.width, style);
    terminal_put(terminal, y, box.x, 1, style,
                 !row->change || style_change(row->change) == STYLE_BOX_MARKER
                     ? terminal->glyphs->edge
                 : change_delta(row->change) > 0 ? "+"
                                                 : "-");
    if (box.width >= MIN_LABEL_WIDTH)
        table_widget_put_name(terminal, y, box.x + 1, box.width - 1, style, row->name);
    terminal_add_spot(terminal, (struct spot){SPOT_ROW, index, y, box.x, box.width});
}

/* Both return the next x. */
static int draw_amount(const struct terminal *terminal, int y, const struct row *row,
                       const struct scale *scale)
{
    int x = terminal_printf(terminal, y, 1, STYLE_STRONG, "%s ",
                            units_format_share(row->total, scale->total).text);

    return terminal_printf(terminal, y, x, STYLE_PLAIN, "%s%s  ", scale->is_estimate ? "~" : "",
                           units_format(scale->unit, row->total).text);
}

static int draw_change(const struct terminal *terminal, int y, const struct row *row,
                       const struct scale *scale)
{
    AUTO_FREE char *delta = column_format(&column_delta, row, scale);
    AUTO_FREE char *ratio = column_format(&column_ratio, row, scale);
    int x = terminal_printf(terminal, y, 1, STYLE_STRONG, "%s ", delta);

    x = terminal_printf(terminal, y, x, STYLE_PLAIN, "%s%s  ", ratio,
                        row->change->is_noise ? " noise" : "");
    return x;
}

static void draw_caption(const struct terminal *terminal, const struct model *model, int y)
{
    const struct row *row = model_selected_row(model);
    const struct pane *pane = model_pane(model);
    const struct scale *scale = &model->table.scale;
    char above[40];
    int end = terminal->width - 1;

    if (model->search.text[0]) {
        end -= (int)strlen("matches 100.0%");
        terminal_printf(terminal, y, end, STYLE_MATCH, "matches %s",
                        units_format_share(model->matched, model->engine.total).text);
    }

    int x = (row->change ? draw_change : draw_amount)(terminal, y, row, scale);

    x = table_widget_put_name(terminal, y, x, end - x - 1, STYLE_STRONG, row->name);
    x = terminal_put(terminal, y, x + 2, end - x - 3, STYLE_FAINT, row->module);
    if (pane->is_reversed)
        x = terminal_put(terminal, y, x + 2, end - x - 3, STYLE_KEY, "inverted");
    snprintf(above, sizeof above, "%zu more above", pane->cursor.first_visible);
    if (pane->cursor.first_visible)
        terminal_put(terminal, y, x + 2, end - x - 3, STYLE_KEY, above);
}

/* It scrolls past the shared frames at first, as far as that brings deeper ones into view. */
static void scroll(struct pane *pane, const row_vec *rows, const struct box *boxes, size_t height)
{
    struct cursor depths = {.index = rows->items[pane->cursor.index].depth,
                            .first_visible = pane->cursor.first_visible};
    size_t depth_count = depths.index + 1;

    for (size_t i = 0; i < rows->count; i++)
        if (boxes[i].width >= MIN_LABEL_WIDTH)
            depth_count = MAX(depth_count, (size_t)rows->items[i].depth + 1);
    if (!pane->cursor.follows_row)
        depths.first_visible = depths.index;
    cursor_scroll(&depths, depth_count, height);
    pane->cursor.first_visible = depths.first_visible;
    pane->cursor.page_rows = height;
}

static void draw(struct terminal *terminal, struct model *model, struct pane *pane, int y,
                 int end_y)
{
    const row_vec *rows = &model->table.rows;

    if (y >= end_y)
        return;
    if (!rows->count) {
        page_draw_remark(terminal, y, end_y,
                         pane->path.count ? "The zoomed path is in no stack in this range."
                                          : model_explain_emptiness(model).text);
        return;
    }

    AUTO_FREE struct box *boxes = place_boxes(model, pane);

    scroll(pane, rows, boxes, (size_t)MAX(end_y - y - 1, 1));
    if (end_y - y > 1)
        draw_caption(terminal, model, y++);
    for (size_t i = 0; i < rows->count; i++) {
        size_t line = rows->items[i].depth - pane->cursor.first_visible;

        if (line < (size_t)(end_y - y) && boxes[i].width)
            draw_box(terminal, model, i, y + (int)line, boxes[i]);
    }
}

/* The next box that shows, to that side and at the same depth. */
static size_t find_neighbour(const row_vec *rows, const struct box *boxes, size_t index, int side)
{
    for (size_t i = index + (size_t)side; i < rows->count; i += (size_t)side)
        if (rows->items[i].depth == rows->items[index].depth && boxes[i].width)
            return i;
    return index;
}

static size_t find_widest_child(const row_vec *rows, const struct box *boxes, size_t index)
{
    uint32_t depth = rows->items[index].depth;
    size_t widest = index;

    for (size_t i = index + 1; i < rows->count && rows->items[i].depth > depth; i++)
        if (rows->items[i].depth == depth + 1 && boxes[i].width &&
            (widest == index || rows->items[i].total > rows->items[widest].total))
            widest = i;
    return widest;
}

static void move(struct model *model, struct pane *pane, enum motion motion)
{
    const row_vec *rows = &model->table.rows;
    size_t index = pane->cursor.index;

    if (!rows->count)
        return;

    AUTO_FREE struct box *boxes = place_boxes(model, pane);
    size_t depth = cursor_step(rows->items[index].depth, pane->cursor.page_rows, motion);

    if (motion == MOVE_LEFT || motion == MOVE_RIGHT)
        index = find_neighbour(rows, boxes, index, motion == MOVE_LEFT ? -1 : 1);
    while (rows->items[index].depth > depth)
        index = cursor_find_parent(rows, index);
    while (rows->items[index].depth < depth && find_widest_child(rows, boxes, index) != index)
        index = find_widest_child(rows, boxes, index);
    cursor_select(&pane->cursor, rows, index);
}

static void zoom(struct model *model, struct pane *pane)
{
    const row_vec *rows = &model->table.rows;
    size_t index = pane->cursor.index;

    if (!rows->count)
        return;
    cursor_select(&pane->cursor, rows, index);
    vec_resize(&pane->path, (size_t)rows->items[index].depth + 1);
    for (size_t depth = pane->path.count; depth--; index = cursor_find_parent(rows, index))
        pane->path.items[depth] = rows->items[index].key;
    pane->cursor.first_visible = pane->path.count - MIN(pane->path.count, 2);
    model_rebuild(model);
}

static const char *enter_hint(const struct model *model)
{
    return model->table.rows.count ? "zoom" : NULL;
}

static void click(struct model *model, struct pane *pane, struct spot spot)
{
    if (spot.kind == SPOT_ROW && spot.index == pane->cursor.index)
        zoom(model, pane);
    else if (spot.kind == SPOT_ROW)
        cursor_select(&pane->cursor, &model->table.rows, spot.index);
}

static void adjust(struct model *model, struct pane *pane, bool shows_more)
{
    if (shows_more) {
        zoom(model, pane);
    } else if (pane->path.count) {
        pane->path.count--;
        model_rebuild(model);
    }
}

static void invert(struct model *model, struct pane *pane)
{
    pane->is_reversed ^= true;
    pane->path.count = 0;
    pane->cursor = (struct cursor){0};
    model_rebuild(model);
}

/* A match can be too narrow for a box, and still counts toward the matched share. */
static bool search(struct model *model, struct pane *pane, int direction)
{
    if (!direction)
        model_rebuild(model);
    return cursor_search(&pane->cursor, &model->table.rows, model->search.text, direction) ||
           model->matched;
}

const struct pane_kind pane_flame = {
    .build = build,
    .draw = draw,
    .move = move,
    .click = click,
    .enter = zoom,
    .enter_hint = enter_hint,
    .adjust = adjust,
    .reverse = invert,
    .search = search,
};
