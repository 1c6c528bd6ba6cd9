/* CPU time: the parts that its descriptor names. */
#ifndef DPROF_QUERY_CPU_PARTS_H
#define DPROF_QUERY_CPU_PARTS_H

#include "query/resources/resource.h"
#include "query/table/view.h"

void cpu_summarize(const struct query_engine *engine, struct table *table);
void cpu_summarize_quality(const struct query_engine *engine, struct table *table);
void cpu_find_gaps(const struct gap_search *search);

/* The CPU time that has no name, and isn't even split into functions. */
int64_t cpu_measure_unsplit_ns(const struct query_engine *engine);

#endif
