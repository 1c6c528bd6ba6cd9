/* Locks: the parts that the resource's descriptor names. */
#ifndef DPROF_QUERY_LOCKS_PARTS_H
#define DPROF_QUERY_LOCKS_PARTS_H

#include "query/resources/resource.h"
#include "query/table/view.h"

extern const struct view view_locks, view_lock_sites, view_deadlocks, view_blame;

void locks_summarize(const struct query_engine *engine, struct table *table);
void locks_find_gaps(const struct gap_search *search);

#endif
