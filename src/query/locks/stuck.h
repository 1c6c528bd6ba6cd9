/* Threads that wait for a lock all through the end of the last query's range, in no deadlock that
 * was found, and for no owner that is known to go on. They may be in one that can't be found. */
#ifndef DPROF_QUERY_LOCKS_STUCK_H
#define DPROF_QUERY_LOCKS_STUCK_H

#include "query/query.h"

struct stuck_thread {
    uint32_t series;  /* of its wait */
    uint32_t lock;    /* as in lock_names.h, or 0 */
    uint32_t owner;   /* the thread that has that, or 0 */
    bool may_be_idle; /* it sleeps on a futex in a way that serves for work as well as for locks */
    bool is_behind_deadlock; /* the owner is in one */
};

typedef VEC(struct stuck_thread) stuck_vec;

stuck_vec stuck_find(const struct query_engine *engine);

#endif
