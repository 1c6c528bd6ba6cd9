/* Threads that wait for a lock all through the end of the last query's range, in no deadlock that
 * was found, and for no owner that is known to go on. They may be in one that can't be found. */
#ifndef DPROF_QUERY_LOCKS_STUCK_H
#define DPROF_QUERY_LOCKS_STUCK_H

#include "query/query.h"

struct stuck_threads {
    int64_t count;
    uint32_t lock; /* that one of them waits for */
};

struct stuck_threads stuck_find(const struct query_engine *engine);

#endif
