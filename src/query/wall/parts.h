/* Wall time: the parts that its descriptor names. */
#ifndef DPROF_QUERY_WALL_PARTS_H
#define DPROF_QUERY_WALL_PARTS_H

#include "query/resources/resource.h"
#include "query/table/view.h"

extern const struct view view_waits;

void wall_summarize(const struct query_engine *engine, struct table *table);

#endif
