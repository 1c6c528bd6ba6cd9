/* Follows the lives of a process's locks, and reads their counters. Times are in cycles, and sites
 * and objects are those of the persistent catalog. */
#ifndef DPROF_COLLECT_LOCKS_LOCKS_H
#define DPROF_COLLECT_LOCKS_LOCKS_H

#include "abi/lock_entry.h"
#include "collect/feed/hook_feed.h"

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

/* Its state for each process is a struct process_locks. */
struct locks_feed {
    struct consumer base;
    uint64_t lock_count;
    bool has_estimated_holds; /* in the open tick */
};

/* NULL if the process has no lock with that serial. */
static inline struct lock *locks_find(const struct consumer *self,
                                      const struct feed_process *process, uint32_t serial)
{
    return map_get_pointer(&((struct process_locks *)consumer_process(self, process))->by_serial,
                           serial);
}

/* Both apply the thread's record. */
void locks_begin(struct locks_feed *self, struct feed_thread *thread);
void locks_use(struct consumer *self, struct feed_thread *thread);
void locks_remove(struct process_locks *locks, struct lock *lock);

struct lock_entry locks_read(const struct lock *lock);
/* NULL if it has none, or that isn't known. */
const struct feed_thread *locks_owner_of(const struct hook_feed *feed,
                                         const struct feed_process *process,
                                         const struct lock *lock, const struct lock_entry *entry);
/* Adds what has changed in the lock's entry to the tick. */
void locks_add_counts(struct locks_feed *self, const struct feed_process *process,
                      struct lock *lock, const struct lock_entry *now);
/* For a state that has lasted from that timestamp to the end of the tick. */
void locks_add_span(struct hook_feed *feed, enum metric_id metric, uint32_t site,
                    uint64_t start_timestamp);

void locks_copy_ids(struct process_locks *locks, struct catalog_copy *copy);
void locks_free(struct process_locks *locks);

#endif
