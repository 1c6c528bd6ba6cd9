/* Memory: what its views and its descriptor share. */
#ifndef DPROF_QUERY_MEMORY_MEMORY_H
#define DPROF_QUERY_MEMORY_MEMORY_H

#include "query/table/view.h"

extern const struct view view_leaks, view_outstanding, view_sizes, view_rss, view_origin;

/* For a row whose data is a struct live_sum: its stack, with the cursor on its site. */
struct view_subject view_origin_find_subject(const struct query_engine *engine,
                                             const struct row *row);

#endif
