/* The latest deadlocks in a range: threads that each wait for a lock which the next one holds. */
#ifndef DPROF_QUERY_LOCKS_DEADLOCKS_H
#define DPROF_QUERY_LOCKS_DEADLOCKS_H

#include "store/profile.h"

/* Ids are the catalog's. */
struct deadlock_link {
    uint32_t cycle; /* counts from 1 */
    uint32_t thread;
    uint32_t stack;
    uint32_t lock;   /* that it waits for */
    uint32_t holder; /* of that, or 0 if it is unknown */
};

struct deadlocks {
    VEC(struct deadlock_link) links; /* cycle by cycle, each thread before the one it waits for */
    uint64_t seen_ns;                /* when they were last there */
    bool is_ongoing;                 /* that is the end of the range */
};

/* The caller frees the links. */
struct deadlocks deadlocks_find(const struct profile *profile, struct time_range range);
/* How many threads are in one as the range ends. */
size_t deadlocks_count_threads(const struct profile *profile, struct time_range range);

#endif
