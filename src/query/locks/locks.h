/* Locks: what their views and their descriptor share. */
#ifndef DPROF_QUERY_LOCKS_LOCKS_H
#define DPROF_QUERY_LOCKS_LOCKS_H

#include "query/table/view.h"

extern const struct view view_locks, view_lock_sites, view_deadlocks, view_blame;

#endif
