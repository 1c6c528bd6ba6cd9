/* Waits for locks, the holds that caused them, and deadlocks.
 *
 * A lock accrues the time of all its waiters. A release takes what has accrued as its blame, and
 * also gets the time that the next waiter then takes to wake. So blame adds up to the waiting. */
#ifndef DPROF_COLLECT_LOCKS_LOCK_BLAME_H
#define DPROF_COLLECT_LOCKS_LOCK_BLAME_H

#include "collect/io/recent_calls.h"
#include "collect/locks/locks.h"

/* A serial of 0 stands for none. */
struct lock_wait {
    uint32_t serial;
    uint32_t site;
    uint64_t start_timestamp;
    uint64_t counted_timestamp;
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

/* The consumer's state for each thread. */
struct lock_thread {
    struct lock_wait wait;
    struct lock_hold hold;
    const struct recent_calls *recent_calls; /* NULL until it uses a lock */
};

/* Both apply the thread's record. */
void lock_blame_begin_wait(struct consumer *self, struct feed_thread *thread);
void lock_blame_end_hold(struct consumer *self, struct feed_thread *thread);
/* Both do nothing if the thread has none. With `has_stack`, its record is a HOOK_HOLDER. */
void lock_blame_end_wait(struct consumer *self, struct feed_thread *thread, uint64_t timestamp);
void lock_blame_settle_hold(struct consumer *self, struct feed_thread *thread, bool has_stack);
/* Adds a wait that goes on to the tick, and any deadlock that it is part of. */
void lock_blame_settle_wait(struct consumer *self, struct feed_thread *thread);
/* Charges the waiting that no release is going to take. */
void lock_blame_settle(struct hook_feed *feed, struct lock *lock, bool is_final);

#endif
