/* The use of locks in the last query's range. Its filter applies, but not its metric. */
#ifndef DPROF_QUERY_LOCKS_LOCK_SUMS_H
#define DPROF_QUERY_LOCKS_LOCK_SUMS_H

#include "query/query.h"

/* Each is 0 if there was none. */
/* A stripped program can have locks of its own, of which nothing shows until a thread waits. */
#define LOCK_SUMS_EMPTINESS                                                                        \
    "No lock of the C library was used in this range, and no thread waited long for another kind."

struct lock_extremes {
    int64_t min_ns;
    int64_t max_ns;
};

struct lock_sum {
    uint64_t key;    /* the same for the same row of a later query */
    uint32_t object; /* the first of its locks that has a name */
    const char *kind;
    uint64_t address; /* 0 if there are several */
    int64_t lock_count;
    bool has_more_locks;
    int64_t wait_ns;
    int64_t hold_ns;
    int64_t thread_count;
    bool has_estimated_holds;
    /* A lock's own counters say nothing of one thread or stack. Without this, the rest are 0. */
    bool is_whole;
    int64_t acquired;
    int64_t released;
    int64_t contended;
    int64_t failed;
    struct lock_extremes waits;
    struct lock_extremes holds;
    uint32_t owner; /* the thread that has it as the range ends, or 0 */
    /* Left to the view: */
    uint32_t owner_tid;
    uint32_t pid;
};

typedef VEC(struct lock_sum) lock_sum_vec;

enum lock_grouping {
    LOCKS_SINGLY,
    LOCKS_BY_SITE,
    LOCKS_GUARDING, /* the same, without semaphores that only signal */
    LOCKS_TOGETHER,
};

/* With a `key`, it takes only the lock or the site that has it. `ids` gets, by series, one more
 * than the index of its sum, or 0. */
lock_sum_vec lock_sums_gather(const struct query_engine *engine, enum lock_grouping grouping,
                              uint64_t key, u32_vec *ids);
/* Fills in the threads, the extremes and the owner. */
void lock_sums_measure(const struct query_engine *engine, lock_sum_vec *sums, const u32_vec *ids);

#endif
