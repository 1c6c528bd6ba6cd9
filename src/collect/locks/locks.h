/* What dprof knows of a process's locks, and of a thread's dealings with them. Times are in cycles,
 * and sites and objects are those of the persistent catalog. */
#ifndef DPROF_COLLECT_LOCKS_LOCKS_H
#define DPROF_COLLECT_LOCKS_LOCKS_H

#include "abi/lock_entry.h"
#include "base/map.h"
#include "base/vec.h"

struct lock {
    const struct lock_entry *entry; /* in the pool */
    struct lock_entry known;        /* as last read */
    uint64_t address;               /* of the lock itself */
    enum lock_kind kind;
    uint32_t serial;
    uint32_t object;
    uint32_t origin_site; /* with its origin stack and the object */
    uint32_t site;        /* with the object alone */
    size_t index;
    bool is_touched;   /* it has cells in the open tick */
    struct map users;  /* from a thread's id to its ticket, in the low half */
    uint64_t users_ns; /* when those were last all written */

    /* The least and the longest of the open tick, in ns; the least is 0 while there is none. */
    uint64_t wait_range[2];
    uint64_t hold_range[2];

    pid_t found_owner; /* by a waiter, in the lock itself */
    uint32_t waiter_count;
    uint64_t accrued_timestamp;
    uint64_t unblamed; /* waiting up to then that no holder has been charged with */
    uint64_t late;     /* waiting since the last release, for the holder that made it */
    uint64_t released_timestamp;
    uint32_t holder_site; /* of that release, once it is known */
};

struct process_locks {
    VEC(struct lock *) all;
    struct map by_serial;
    struct map chunks;        /* the indexes of those that hold entries */
    struct map origin_counts; /* from a stack to how many locks it has made */
    struct map group_numbers; /* from a stack to the number that names its group */
};

/* A serial of 0 stands for none. */
struct lock_wait {
    uint32_t serial;
    uint32_t site;
    uint64_t start_timestamp;
    uint64_t paid_timestamp;
    bool has_limit;
};

/* One that has ended, and whose stack is still to come. */
struct lock_hold {
    uint32_t serial;
    uint32_t object;
    uint64_t timestamp;
    uint64_t duration;
    uint64_t weight;
    uint64_t blame;
    bool is_waited_for;
};

#endif
