/* The list of views, and those that work for any metric and that other code opens. */
#ifndef DPROF_QUERY_VIEWS_VIEWS_H
#define DPROF_QUERY_VIEWS_VIEWS_H

#include "query/table/table.h"

extern const struct view view_functions, view_threads, view_tree, view_flame, view_history,
    view_stacks, view_details, view_source;

/* Those that --view offers, in the order of their tabs, and then NULL. */
const struct view *const *views_list(void);
/* NULL if there is none. */
const struct view *views_find(const char *name);

/* The file and line where a function's cost is highest. The file is "" if there are no lines. */
struct row view_source_locate(const struct query_engine *engine, uint32_t function);
/* The `mark` of a view whose rows are functions. */
void view_code_mark(const struct query_engine *engine, const struct table *table,
                    struct row_marks *marks);

#endif
