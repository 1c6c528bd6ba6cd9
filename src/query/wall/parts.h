/* Wall time: the parts that its descriptor names. */
#ifndef DPROF_QUERY_WALL_PARTS_H
#define DPROF_QUERY_WALL_PARTS_H

#include "query/resources/resource.h"
#include "query/table/view.h"

extern const struct view view_waits, view_wakers;

/* The key of the row of the waits view that the series belongs to, or whose wait it ended. */
uint64_t waits_key_of(const struct query_engine *engine, uint32_t series);
void wall_summarize(const struct query_engine *engine, struct table *table);

#endif
