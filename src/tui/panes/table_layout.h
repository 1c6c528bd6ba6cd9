/* Fits a table's columns to a width. Names get what is left. */
#ifndef DPROF_TUI_PANES_TABLE_LAYOUT_H
#define DPROF_TUI_PANES_TABLE_LAYOUT_H

#include "query/table/table.h"

struct table_layout {
    int starts[VIEW_MAX_COLUMNS];
    int widths[VIEW_MAX_COLUMNS]; /* 0 for a column that doesn't fit */
    int bar_width;                /* after the first column */
    uint32_t first_depth;         /* the depth that gets no indentation */
    int max_indent;
};

/* Only the visible rows are measured. `selected` may be NULL. */
struct table_layout table_layout_plan(const struct table *table, const struct row *rows,
                                      size_t row_count, const struct row *selected, int width);

#endif
