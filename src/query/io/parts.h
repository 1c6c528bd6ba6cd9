/* I/O: the parts that the resource's descriptor names. */
#ifndef DPROF_QUERY_IO_PARTS_H
#define DPROF_QUERY_IO_PARTS_H

#include "query/resources/resource.h"
#include "query/table/view.h"

extern const struct view view_io, view_latency, view_io_details;

void io_summarize(const struct query_engine *engine, struct table *table);
void io_find_gaps(const struct gap_search *search);

#endif
