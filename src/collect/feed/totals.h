/* Sums what the hooks report by site, until the tick closes. Sites are those of struct persistent,
 * and births are as in struct allocation. A zeroed totals is empty. */
#ifndef DPROF_COLLECT_FEED_TOTALS_H
#define DPROF_COLLECT_FEED_TOTALS_H

#include "base/map.h"
#include "collect/record/persistent.h"

/* An amount, in two parts: up to the heap's highest point in the tick so far, and since. */
struct split_sum {
    int64_t before;
    int64_t after;
    uint64_t peak_count; /* the totals's, when `after` was last added to */
};

/* What nearly every block adds to, so that it needs no look-up. */
struct site_sums {
    uint32_t site;
    uint32_t bucket; /* of the latest sizes, of which there were `bucket_count` */
    int64_t bucket_count;
    int64_t count;
    int64_t bytes;
    int64_t short_lived;
    int64_t live_count;
    struct split_sum growth;
};

struct other_sum {
    uint32_t site;
    enum metric_id metric;
    uint64_t detail;
    struct split_sum amount;
};

struct site_cell {
    uint32_t site;
    enum metric_id metric;
    uint64_t detail;
    int64_t value;
};

struct totals {
    uint32_t birth; /* of what is acquired now */
    VEC(struct site_sums) sites;
    u32_vec site_places; /* by site, 1 + an index in those */
    VEC(struct other_sum) others;
    struct map other_places;
    VEC(struct site_cell) cells;

    int64_t height; /* of the heap, since the tick began */
    int64_t highest;
    uint64_t peak_count; /* how often it has passed that */
};

void totals_free(struct totals *totals);

/* Allocations of one size. A count of 0 adds only bytes. */
void totals_count(struct totals *totals, uint32_t site, uint64_t size_bytes, int64_t count,
                  int64_t bytes);
/* The same for allocations of which only the sums are known. */
void totals_count_unsized(struct totals *totals, uint32_t site, int64_t count, int64_t bytes);
void totals_count_short_lived(struct totals *totals, uint32_t site, int64_t count);
/* Both change a balance; a release is negative. */
void totals_change_heap(struct totals *totals, uint32_t site, uint32_t birth, int64_t count,
                        int64_t bytes);
void totals_change(struct totals *totals, enum metric_id metric, uint32_t site, uint32_t birth,
                   int64_t amount);

/* To a sum, or to a bucket of a distribution. */
void totals_add(struct totals *totals, enum metric_id metric, uint32_t site, uint32_t detail,
                int64_t amount);
/* A cell that is written as it is, even if its value is 0. */
void totals_put(struct totals *totals, enum metric_id metric, uint32_t site, uint64_t detail,
                int64_t value);

/* Writes the sums, and starts those of the next tick. */
void totals_flush(struct totals *totals, struct persistent *persistent, struct tick_writer *ticks,
                  uint64_t start_ns, uint64_t end_ns);

#endif
