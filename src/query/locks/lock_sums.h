/* The use of locks in the last query's range. Its filter applies, but not its metric. */
#ifndef DPROF_QUERY_LOCKS_LOCK_SUMS_H
#define DPROF_QUERY_LOCKS_LOCK_SUMS_H

#include "query/resources/overview.h"
#include "query/table/table.h"

#define LOCK_SUMS_EMPTINESS "No thread waited for a lock in this range."

/* Each is 0 if there was none. */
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
    int64_t sampled_ns; /* the part of that which the kernel's waits give */
    bool is_hooked;     /* otherwise nothing but its waits, threads and owner is known */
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
    LOCKS_TOGETHER,
};

/* Whether its waiting is an estimate. */
static inline bool lock_sum_is_sampled(const struct lock_sum *sum)
{
    return sum->sampled_ns > sum->wait_ns / OVERVIEW_EXACT_FRACTION;
}

/* With a `key`, it takes only the lock or the site that has it. `ids` gets, by series, one more
 * than the index of its sum, or 0. */
lock_sum_vec lock_sums_gather(const struct query_engine *engine, enum lock_grouping grouping,
                              uint64_t key, u32_vec *ids);
/* What goes before a lock's name in a sentence. */
const char *lock_sums_noun(const char *kind);
/* The lock's name within a sentence. It lasts as long as the table's rows. */
const char *lock_sums_phrase(const struct query_engine *engine, struct table *table, uint32_t lock);
/* Fills in the threads, the extremes and the owner. */
void lock_sums_measure(const struct query_engine *engine, lock_sum_vec *sums, const u32_vec *ids);

#endif
