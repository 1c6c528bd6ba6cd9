#include "tui/panes/table_widget.h"

#include "base/short_name.h"
#include "base/text.h"
#include "query/diff/change.h"
#include "tui/panes/table_layout.h"

#define TREND_HEIGHT 0.72 /* of a line, so that the trends of two rows don't touch */

struct drawing {
    struct terminal *terminal;
    const struct table_widget *widget;
    const struct column *const *columns;
    struct table_layout layout;
};

int table_widget_put_name(const struct terminal *terminal, int y, int x, int width,
                          enum style style, const char *name)
{
    AUTO_FREE char *shortened = short_name(name, (size_t)MAX(width, 0), terminal->glyphs->ellipsis);

    x = terminal_put(terminal, y, x, width, style, shortened);
    return x;
}

static void draw_cell(const struct drawing *drawing, int y, size_t index, enum style style,
                      const char *text)
{
    int width = drawing->layout.widths[index];
    bool is_left =
        column_is_text(drawing->columns[index]) || drawing->columns[index] == &column_trend;
    int padding = is_left ? 0 : MAX(width - (int)text_width(text), 0);

    terminal_put(drawing->terminal, y, drawing->layout.starts[index] + padding, width - padding,
                 style, text);
}

/* A file's name is cut before its line number is. */
static void draw_source(const struct drawing *drawing, int y, size_t index, enum style style,
                        char *cell)
{
    char *colon = strrchr(cell, ':');
    int x = drawing->layout.starts[index];
    int end = x + drawing->layout.widths[index];

    if (colon) {
        *colon = '\0';
        x = terminal_put(drawing->terminal, y, x, end - x - 1 - (int)strlen(colon + 1), style,
                         cell);
        *colon = ':';
    }
    terminal_put(drawing->terminal, y, x, end - x, style, colon ? colon : cell);
}

static void draw_bar(const struct terminal *terminal, int y, int x, int width, enum style style,
                     double share)
{
    int eighths = (int)(MAX(MIN(share, 1), 0) * width * 8 + 0.5);

    for (; eighths > 0; eighths -= 8)
        terminal_put(terminal, y, x++, 1, style, terminal->glyphs->bars[MIN(eighths, 8)]);
}

static void draw_trend(const struct terminal *terminal, int y, int x, enum style style,
                       const struct trend *trend)
{
    for (int bin = 0; bin < TREND_BINS; bin++)
        if (trend->bins[bin] > 0)
            terminal_put(terminal, y, x + bin, 1, style,
                         terminal_level(terminal, trend->bins[bin] * TREND_HEIGHT));
}

/* Returns the next x. A row that lies outside the depths that fit shows its depth as a number. */
static int draw_branch(const struct drawing *drawing, int y, int x, enum style style,
                       const struct row *row)
{
    const struct terminal *terminal = drawing->terminal;
    const struct table_layout *layout = &drawing->layout;
    long indent = (long)row->depth - (long)layout->first_depth;
    const char *mark = !row->has_children ? " "
                       : row->is_open     ? terminal->glyphs->open
                                          : terminal->glyphs->closed;

    if (indent < 0 || indent > layout->max_indent)
        x = terminal_printf(terminal, y, x, style, "%*u %s ",
                            indent < 0 ? 0 : MAX(layout->max_indent - 1, 0), row->depth, mark);
    else
        x = terminal_printf(terminal, y, x, style, "%*s%s ", (int)indent, "", mark);
    style = style == STYLE_SELECTED ? style : STYLE_FAINT;
    if (row->chain_count)
        x = terminal_printf(terminal, y, x, style, "+%u%s ", row->chain_count,
                            terminal->glyphs->separator);
    if (row->absorbs_cycles)
        x = terminal_printf(terminal, y, x, style, "%s ", terminal->glyphs->cycle);
    return x;
}

/* A path's end says more than its start. */
static void draw_path(const struct terminal *terminal, int y, int x, int end, enum style style,
                      const char *path)
{
    int excess = (int)text_width(path) - (end - x);

    if (excess > 0) {
        x = terminal_put(terminal, y, x, end - x, style, terminal->glyphs->ellipsis);
        for (excess += (int)text_width(terminal->glyphs->ellipsis); excess > 0 && *path;)
            excess -= text_next_glyph(&path, TEXT_TERMINAL).width;
    }
    terminal_put(terminal, y, x, end - x, style, path);
}

static void draw_name(const struct drawing *drawing, int y, size_t index, enum style style,
                      const struct row *row)
{
    const char *name = drawing->columns[index]->get(row).text;
    int x = drawing->layout.starts[index];
    int end = x + drawing->layout.widths[index];

    if (drawing->widget->table->view->is_tree)
        x = draw_branch(drawing, y, x, style, row);
    if (style != STYLE_SELECTED && cursor_matches_row(row, drawing->widget->search))
        style = STYLE_MATCH;
    if (row->function)
        table_widget_put_name(drawing->terminal, y, x, end - x, style, name);
    else if (name[0] == '/' && !drawing->widget->table->file)
        draw_path(drawing->terminal, y, x, end, style, name);
    else
        terminal_put(drawing->terminal, y, x, end - x, style, name);
}

static enum style choose_style(const struct column *column, const struct row *row)
{
    if (column == &column_module || (row->change && row->change->is_noise))
        return STYLE_FAINT;
    if (!row->change || (column != &column_delta && column != &column_ratio) ||
        !change_delta(row->change))
        return STYLE_PLAIN;
    return change_delta(row->change) > 0 ? STYLE_MORE : STYLE_LESS;
}

static void draw_row(const struct drawing *drawing, int y, size_t row_index,
                     const struct trend *trend)
{
    const struct table *table = drawing->widget->table;
    const struct table_layout *layout = &drawing->layout;
    const struct row *row = &table->rows.items[row_index];
    bool is_selected = row_index == drawing->widget->cursor->index;
    enum style style = is_selected ? STYLE_SELECTED : STYLE_PLAIN;
    enum style chart_style = is_selected ? style : STYLE_CHART;

    terminal_fill(drawing->terminal, y, style);
    terminal_add_spot(drawing->terminal,
                      (struct spot){SPOT_ROW, row_index, y, 0, drawing->terminal->width});
    for (size_t i = 0; drawing->columns[i]; i++) {
        const struct column *column = drawing->columns[i];

        if (!i && table->scale.bulk)
            draw_bar(drawing->terminal, y, layout->starts[0] + layout->widths[0] + 1,
                     layout->bar_width, chart_style,
                     (double)cells_magnitude(column->get(row).number) / (double)table->scale.bulk);
        if (column->type == COLUMN_NAME) {
            draw_name(drawing, y, i, style, row);
        } else if (column != &column_trend) {
            AUTO_FREE char *cell = column_format(column, row, &table->scale);

            if (column->type == COLUMN_SOURCE)
                draw_source(drawing, y, i, style, cell);
            else if (column->type == COLUMN_TEXT && cell[0] == '/')
                draw_path(drawing->terminal, y, layout->starts[i],
                          layout->starts[i] + layout->widths[i], style, cell);
            else
                draw_cell(drawing, y, i, is_selected ? style : choose_style(column, row), cell);
        } else if (trend) {
            draw_trend(drawing->terminal, y, layout->starts[i], chart_style, trend);
        }
    }
}

static void draw_headings(const struct drawing *drawing, int y)
{
    const struct table *table = drawing->widget->table;
    const struct glyph_set *glyphs = drawing->terminal->glyphs;
    const char *remark = drawing->widget->remark;

    terminal_fill(drawing->terminal, y, STYLE_HEADING);
    for (size_t i = 0; drawing->columns[i]; i++) {
        const struct column *column = drawing->columns[i];
        bool is_descending = column_sorts_descending(column) != table->is_reversed;
        AUTO_FREE char *heading =
            memory_format("%s%s%s", column_heading(column, &table->scale),
                          column != table->sort ? ""
                          : is_descending       ? glyphs->descending
                                                : glyphs->ascending,
                          column->type == COLUMN_NAME && remark ? remark : "");

        draw_cell(drawing, y, i, STYLE_HEADING, heading);
        terminal_add_spot(drawing->terminal,
                          (struct spot){SPOT_HEADING, i, y, drawing->layout.starts[i],
                                        drawing->layout.widths[i]});
    }
}

void table_widget_draw(struct terminal *terminal, const struct table_widget *widget, int y,
                       int end_y)
{
    const row_vec *rows = &widget->table->rows;
    struct cursor *cursor = widget->cursor;
    const struct trend *trends = NULL;

    cursor_scroll(cursor, rows->count, (size_t)MAX(end_y - y - 1, 1));
    if (y >= end_y || !rows->count)
        return;

    size_t first = cursor->first_visible;
    size_t count = MIN(cursor->page_rows, rows->count - first);
    struct drawing drawing = {terminal, widget, widget->table->layout->shown,
                              table_layout_plan(widget->table, rows->items + first, count,
                                                cursor_row(cursor, rows), terminal->width)};

    for (size_t i = 0; drawing.columns[i]; i++)
        if (drawing.columns[i] == &column_trend && drawing.layout.widths[i])
            trends = widget->get_trends(widget->context, first, count);
    if (end_y - y > 1)
        draw_headings(&drawing, y++);
    for (size_t i = 0; i < count; i++)
        draw_row(&drawing, y + (int)i, first + i, trends ? &trends[i] : NULL);
}
