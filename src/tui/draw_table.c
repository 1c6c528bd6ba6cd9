/* The one widget behind every view: a table whose rows may form a tree. */
#include "tui/draw.h"

#include "base/text.h"

enum {
    GAP = 2,
    BAR_WIDTH = 8,
    MIN_WIDTH_FOR_BAR = 72,
    MIN_NAME_WIDTH = 16,
    MIN_NUMBER_WIDTH = 6,
    MIN_AMOUNT_WIDTH = 7,
};

struct layout {
    const struct row *rows; /* the visible ones */
    size_t row_count;
    int widths[VIEW_MAX_COLUMNS]; /* 0 for a column that doesn't fit */
    int bar_width;                /* after the first column */
    uint32_t first_depth;         /* the depth that gets no indentation */
    int max_indent;
};

/* It leaves room for the mark of the sorted column, and is 0 for text that no visible row has. */
static int natural_width(const struct table *table, const struct layout *layout,
                         const struct column *column)
{
    size_t width = column->type == COLUMN_AMOUNT ? MIN_AMOUNT_WIDTH
                   : column_is_text(column)      ? 0
                                                 : MIN_NUMBER_WIDTH;

    for (size_t i = 0; i < layout->row_count; i++) {
        char *cell = column_format(column, &layout->rows[i], &table->scale);
        size_t cell_width = text_width(cell);

        width = MAX(width, cell_width);
        free(cell);
    }
    return width || column->is_name || column == table->sort
               ? (int)MAX(width, strlen(column->heading) + 1)
               : 0;
}

/* Depth is shown from the shallowest visible row, but a deep selection always has room. */
static void plan_indent(struct layout *layout, int name_width, const struct row *selected)
{
    layout->max_indent = name_width / 2;
    layout->first_depth = UINT32_MAX;
    for (size_t i = 0; i < layout->row_count; i++)
        layout->first_depth = MIN(layout->first_depth, layout->rows[i].depth);
    if (selected && selected->depth > layout->first_depth + (uint32_t)layout->max_indent)
        layout->first_depth = selected->depth - (uint32_t)layout->max_indent;
}

/* Numbers get what they need. Other text gets a share at most, and the name gets the rest. */
static void plan_columns(struct layout *layout, const struct model *model, int width)
{
    const struct table *table = &model->table;
    const struct column *const *columns = table->view->shown;
    size_t name = 0;
    int others = 0;

    layout->bar_width = width >= MIN_WIDTH_FOR_BAR ? BAR_WIDTH : 0;
    width -= 2 + (layout->bar_width ? layout->bar_width + 1 : 0);
    for (size_t i = 0; columns[i]; i++) {
        layout->widths[i] = natural_width(table, layout, columns[i]);
        name = columns[i]->is_name ? i : name;
        others += column_is_text(columns[i]) && !columns[i]->is_name && layout->widths[i];
        width -= column_is_text(columns[i]) ? 0 : layout->widths[i] + GAP;
    }

    int name_needs = table->view->is_tree
                         ? width * 2 / 3
                         : MIN(layout->widths[name], width * (others > 1 ? 2 : 3) / 5);
    int share = others ? (width - MAX(name_needs, MIN_NAME_WIDTH)) / others - GAP : 0;

    for (size_t i = 0; columns[i]; i++) {
        if (column_is_text(columns[i]) && i != name && layout->widths[i]) {
            layout->widths[i] = share >= MIN_NUMBER_WIDTH ? MIN(layout->widths[i], share) : 0;
            width -= layout->widths[i] ? layout->widths[i] + GAP : 0;
        }
    }
    /* On a wide screen the last column stays near the names. */
    layout->widths[name] =
        MAX(table->view->is_tree ? width : MIN(width, MAX(layout->widths[name], 48)), 1);
    plan_indent(layout, layout->widths[name], model_selected_row(model));
}

static void draw_cell(const struct terminal *terminal, int y, int x, int width, enum style style,
                      const struct column *column, const char *text)
{
    int padding = column_is_text(column) ? 0 : MAX(width - (int)text_width(text), 0);

    terminal_put(terminal, y, x + padding, width - padding, style, text);
}

static void draw_bar(const struct terminal *terminal, int y, int x, int width, enum style style,
                     double share)
{
    int eighths = (int)(MAX(MIN(share, 1), 0) * width * 8 + 0.5);

    for (; eighths > 0; eighths -= 8)
        terminal_put(terminal, y, x++, 1, style, terminal->glyphs->bars[MIN(eighths, 8)]);
}

/* Returns the width of the indentation and the fold mark. A row that lies outside the depths that
 * fit shows its depth as a number. */
static int draw_branch(const struct terminal *terminal, const struct layout *layout, int y, int x,
                       enum style style, const struct row *row)
{
    long indent = (long)row->depth - (long)layout->first_depth;
    const char *mark = !row->has_children ? " "
                       : row->is_open     ? terminal->glyphs->open
                                          : terminal->glyphs->closed;

    if (indent < 0 || indent > layout->max_indent)
        return terminal_printf(terminal, y, x, style, "%*u %s ",
                               indent < 0 ? 0 : MAX(layout->max_indent - 1, 0), row->depth, mark) -
               x;
    return terminal_printf(terminal, y, x, style, "%*s%s ", (int)indent, "", mark) - x;
}

static int next_x(const struct layout *layout, size_t index, int x)
{
    return x + layout->widths[index] +
           (index == 0 && layout->bar_width ? layout->bar_width + 1 : 0) +
           (layout->widths[index] ? GAP : 0);
}

static void draw_row(const struct terminal *terminal, const struct table *table,
                     const struct layout *layout, int y, const struct row *row, bool is_selected)
{
    const struct column *const *columns = table->view->shown;
    enum style style = is_selected ? STYLE_SELECTED : STYLE_PLAIN;
    int x = 1;

    terminal_fill(terminal, y, style);
    if (table->scale.total)
        draw_bar(terminal, y, x + layout->widths[0] + 1, layout->bar_width,
                 is_selected ? style : STYLE_CHART,
                 (double)columns[0]->get(row).number / (double)table->scale.total);
    for (size_t i = 0; columns[i]; x = next_x(layout, i++, x)) {
        char *cell = column_format(columns[i], row, &table->scale);
        int indent = columns[i]->is_name && table->view->is_tree
                         ? draw_branch(terminal, layout, y, x, style, row)
                         : 0;

        draw_cell(terminal, y, x + indent, layout->widths[i] - indent,
                  !is_selected && columns[i] == &column_module ? STYLE_FAINT : style, columns[i],
                  cell);
        free(cell);
    }
}

static void draw_headings(const struct terminal *terminal, const struct table *table,
                          const struct layout *layout, int y)
{
    const struct column *const *columns = table->view->shown;
    int x = 1;

    terminal_fill(terminal, y, STYLE_HEADING);
    for (size_t i = 0; columns[i]; x = next_x(layout, i++, x)) {
        bool is_descending = column_sorts_descending(columns[i]) != table->is_reversed;
        char *heading = memory_format("%s%s", columns[i]->heading,
                                      columns[i] != table->sort ? ""
                                      : is_descending           ? terminal->glyphs->descending
                                                                : terminal->glyphs->ascending);

        draw_cell(terminal, y, x, layout->widths[i], STYLE_HEADING, columns[i], heading);
        free(heading);
    }
}

static const char *explain_emptiness(const struct model *model)
{
    if (model->overview.covered.to_ns || model->status.state == FEED_ENDED)
        return overview_explain_emptiness(&model->shown);
    return model->frozen_ns ? "The screen froze before any sample came; Space resumes."
                            : "Waiting for the first samples.";
}

void draw_table(const struct terminal *terminal, struct model *model, int y, int end_y)
{
    struct tab *tab = model_tab(model);
    const struct table *table = &model->table;
    size_t page_rows = (size_t)MAX(end_y - y - 1, 1);

    model->page_rows = page_rows;
    tab->first_visible =
        MIN(tab->first_visible, table->rows.count - MIN(page_rows, table->rows.count));
    tab->first_visible = MIN(tab->first_visible, tab->selected);
    tab->first_visible =
        MAX(tab->first_visible, tab->selected + 1 - MIN(page_rows, tab->selected + 1));
    if (y >= end_y)
        return;
    if (!table->rows.count) {
        terminal_printf(terminal, MIN(y + 1, end_y - 1), 2, STYLE_PLAIN, "%s",
                        explain_emptiness(model));
        return;
    }

    struct layout layout = {.rows = table->rows.items + tab->first_visible,
                            .row_count = MIN(page_rows, table->rows.count - tab->first_visible)};

    plan_columns(&layout, model, terminal->width);
    if (end_y - y > 1)
        draw_headings(terminal, table, &layout, y++);
    for (size_t i = 0; i < layout.row_count; i++)
        draw_row(terminal, table, &layout, y + (int)i, &layout.rows[i],
                 tab->first_visible + i == tab->selected);
}
