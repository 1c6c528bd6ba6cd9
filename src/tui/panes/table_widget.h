/* The one widget behind every list: a table whose rows may form a tree. */
#ifndef DPROF_TUI_PANES_TABLE_WIDGET_H
#define DPROF_TUI_PANES_TABLE_WIDGET_H

#include "query/history/trend.h"
#include "tui/model/cursor.h"
#include "tui/terminal/terminal.h"

struct table_widget {
    const struct table *table;
    struct cursor *cursor;
    const char *search;
    const char *remark; /* follows the heading of the names; may be NULL */
    /* Returns a trend for each of the rows, or NULL. It is called only if there is room for them.
     */
    const struct trend *(*get_trends)(void *context, size_t first, size_t count);
    void *context;
};

/* Fills the lines from `y` up to `end_y`, formatting only the rows that show. */
void table_widget_draw(struct terminal *terminal, const struct table_widget *widget, int y,
                       int end_y);
/* Draws a function's name, shortened to fit. */
int table_widget_put_name(const struct terminal *terminal, int y, int x, int width,
                          enum style style, const char *name);

#endif
