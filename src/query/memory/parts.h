/* Memory: the parts that the resource's descriptor names. */
#ifndef DPROF_QUERY_MEMORY_PARTS_H
#define DPROF_QUERY_MEMORY_PARTS_H

#include "query/resources/resource.h"
#include "query/table/view.h"

extern const struct view view_leaks, view_outstanding, view_sizes, view_rss, view_origin;

/* For a row whose data is a struct live_sum: its stack, with the cursor on its site. */
struct view_subject view_origin_find_subject(const struct query_engine *engine,
                                             const struct row *row);

void memory_summarize(const struct query_engine *engine, struct table *table);
void memory_find_gaps(const struct gap_search *search);
/* The part of that which is about page faults, suspects and scans. */
void leaks_find_gaps(const struct gap_search *search);

#endif
