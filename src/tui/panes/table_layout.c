#include "tui/panes/table_layout.h"

#include "base/text.h"
#include "query/history/trend.h"

enum {
    GAP = 2,
    BAR_WIDTH = 8,
    SHARE_WIDTH = 6,
    AMOUNT_WIDTH = 7,
    MIN_TEXT_WIDTH = 6,
    MIN_NAME_WIDTH = 16,
    /* Optional columns go until the texts have this much: */
    FAIR_NAME_WIDTH = 26,
    FAIR_TEXT_WIDTH = 12,
    FAIR_TREE_WIDTH = 36,
    ROOMY_NAME_WIDTH = 48,
};

struct plan {
    const struct table *table;
    const struct column *const *columns;
    struct table_layout layout;
    size_t name;
    int gap;
    int width;
};

/* It leaves room for the mark of the sorted column, and is 0 for text that no visible row has. */
static int natural_width(const struct table *table, const struct column *column,
                         const struct row *rows, size_t row_count)
{
    size_t width = column->type == COLUMN_AMOUNT ||
                           (column->type == COLUMN_ALTERNATE_UNIT && table->scale.unit == UNIT_NS)
                       ? AMOUNT_WIDTH
                   : column->type == COLUMN_SHARE || column->type == COLUMN_CORES
                       ? SHARE_WIDTH
                       : !column_is_text(column) && !column_is_sparse(column);

    if (column_is_void(column, &table->scale))
        return 0;
    if (column->type == COLUMN_TREND)
        return TREND_BINS;
    for (size_t i = 0; i < row_count; i++) {
        AUTO_FREE char *cell = column_format(column, &rows[i], &table->scale);
        size_t cell_width = text_width(cell);

        if (column->type == COLUMN_NAME && table->view->is_tree && table->view->has_fixed_order)
            cell_width += rows[i].depth + 2;

        width = MAX(width, cell_width);
    }
    return width || column->type == COLUMN_NAME || column == table->sort
               ? (int)MAX(width,
                          strlen(column_heading(column, &table->scale)) + (column == table->sort))
               : 0;
}

static bool can_be_cut(const struct column *column)
{
    return column_is_text(column) && column->type != COLUMN_WORD;
}

/* The room for texts, after the numbers and the gaps. */
static int text_room(const struct plan *plan)
{
    int room =
        plan->width - 2 + plan->gap - (plan->layout.bar_width ? plan->layout.bar_width + 1 : 0);

    for (size_t i = 0; plan->columns[i]; i++)
        if (plan->layout.widths[i])
            room -= plan->gap + (can_be_cut(plan->columns[i]) ? 0 : plan->layout.widths[i]);
    return room;
}

/* Functions always ask for the same, so that columns don't come and go with the names. */
static bool fits(const struct plan *plan)
{
    int wanted = 0;

    for (size_t i = 0; plan->columns[i]; i++) {
        int width = plan->layout.widths[i];

        if (plan->columns[i] == &column_function)
            wanted += plan->table->view->is_tree ? FAIR_TREE_WIDTH : FAIR_NAME_WIDTH;
        else if (can_be_cut(plan->columns[i]))
            wanted += MIN(width, i == plan->name ? FAIR_NAME_WIDTH : FAIR_TEXT_WIDTH);
    }
    return text_room(plan) >= wanted;
}

static void drop(struct plan *plan, const struct column *column)
{
    for (size_t i = 0; column != plan->table->sort && plan->columns[i]; i++)
        if (plan->columns[i] == column)
            plan->layout.widths[i] = 0;
}

/* The bar repeats a number, so it goes early; before the trend goes, the gaps narrow. */
static void drop_optional(struct plan *plan)
{
    const struct column *const *optional = plan->table->layout->optional;

    for (size_t i = 0; !fits(plan); i++) {
        if (i || !optional[i] || optional[i] == &column_trend)
            plan->layout.bar_width = 0;
        if (optional[i] == &column_trend && !fits(plan))
            plan->gap = 1;
        if (!optional[i] || fits(plan))
            return;
        drop(plan, optional[i]);
    }
}

/* Other texts get a share at most, and the name gets the rest. */
static void share_text_room(struct plan *plan)
{
    int *widths = plan->layout.widths;
    int room = text_room(plan);
    int others = 0;

    for (size_t i = 0; plan->columns[i]; i++)
        others += can_be_cut(plan->columns[i]) && i != plan->name && widths[i];

    bool is_tree = plan->table->view->is_tree && !plan->table->view->has_fixed_order;
    int name_needs = is_tree && others < 2
                         ? room * 3 / 4
                         : MIN(widths[plan->name], room * (others > 1 ? 7 : 10) / 15);
    int spare = room - MAX(name_needs, MIN(widths[plan->name], MIN_NAME_WIDTH));

    for (size_t i = 0; plan->columns[i]; i++) {
        if (!can_be_cut(plan->columns[i]) || i == plan->name || !widths[i])
            continue;

        int share = spare / MAX(others, 1);

        others--;
        widths[i] = share >= MIN(widths[i], MIN_TEXT_WIDTH) ? MIN(widths[i], share) : 0;
        spare -= widths[i] ? widths[i] : -plan->gap;
        room -= widths[i] ? widths[i] : -plan->gap;
    }
    /* On a wide screen the last column stays near the names. */
    int wanted = widths[plan->name] + (is_tree ? ROOMY_NAME_WIDTH : 0);

    if (plan->columns[plan->name] == &column_function)
        wanted = MAX(wanted, ROOMY_NAME_WIDTH);
    widths[plan->name] = MAX(MIN(room, wanted), 1);
}

/* Depth is shown from the shallowest visible row, but a deep selection always has room. */
static void plan_indent(struct table_layout *layout, int name_width, const struct row *rows,
                        size_t row_count, const struct row *selected)
{
    layout->max_indent = name_width / 2;
    layout->first_depth = UINT32_MAX;
    for (size_t i = 0; i < row_count; i++)
        layout->first_depth = MIN(layout->first_depth, rows[i].depth);
    if (selected && selected->depth > layout->first_depth + (uint32_t)layout->max_indent)
        layout->first_depth = selected->depth - (uint32_t)layout->max_indent;
}

struct table_layout table_layout_plan(const struct table *table, const struct row *rows,
                                      size_t row_count, const struct row *selected, int width)
{
    struct plan plan = {
        .table = table, .columns = table->layout->shown, .gap = GAP, .width = width};
    struct table_layout *layout = &plan.layout;
    int x = 1;

    layout->bar_width =
        plan.columns[0]->type == COLUMN_SHARE || plan.columns[0]->type == COLUMN_PART
            ? MAX(MIN(table->view->bar_width, width * 9 / 20), BAR_WIDTH)
            : 0;
    for (size_t i = 0; plan.columns[i]; i++) {
        layout->widths[i] = natural_width(table, plan.columns[i], rows, row_count);
        plan.name = plan.columns[i]->type == COLUMN_NAME ? i : plan.name;
    }
    layout->bar_width = layout->widths[0] ? layout->bar_width : 0;
    drop_optional(&plan);
    share_text_room(&plan);
    for (size_t i = 0; plan.columns[i]; i++) {
        layout->starts[i] = x;
        x += layout->widths[i] + (layout->widths[i] ? plan.gap : 0) +
             (i == 0 && layout->bar_width ? layout->bar_width + 1 : 0);
    }
    plan_indent(layout, layout->widths[plan.name], rows, row_count, selected);
    return plan.layout;
}
