/* Sums allocations and changes of balances by site, until the tick closes, and follows the heap's
 * highest point. Births are as in struct allocation. */
#ifndef DPROF_COLLECT_HEAP_HEAP_TOTALS_H
#define DPROF_COLLECT_HEAP_HEAP_TOTALS_H

#include "collect/feed/totals.h"

/* An amount, in two parts: up to the heap's highest point in the tick so far, and since. */
struct split_sum {
    int64_t before;
    int64_t after;
    uint64_t peak_count; /* that of the totals, when `after` was last added to */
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

struct balance {
    uint32_t site;
    enum metric_id metric;
    uint64_t detail;
    struct split_sum amount;
};

/* The caller sets the first two members, and zeroes the rest. */
struct heap_totals {
    struct totals *out;
    uint32_t birth; /* of what is acquired now */
    VEC(struct site_sums) sites;
    u32_vec site_places; /* by site, 1 + an index in those */
    VEC(struct balance) balances;
    struct map balance_places;

    int64_t height; /* of the heap, since the tick began */
    int64_t highest;
    uint64_t peak_count; /* how often it has passed that */
};

void heap_totals_free(struct heap_totals *totals);

/* Allocations of one size. A count of 0 adds only bytes. */
void heap_totals_count(struct heap_totals *totals, uint32_t site, uint64_t size_bytes,
                       int64_t count, int64_t bytes);
/* The same for allocations of which only the sums are known. */
void heap_totals_count_unsized(struct heap_totals *totals, uint32_t site, int64_t count,
                               int64_t bytes);
void heap_totals_count_short_lived(struct heap_totals *totals, uint32_t site, int64_t count);
/* Both change a balance; a release is negative. */
void heap_totals_change_blocks(struct heap_totals *totals, uint32_t site, uint32_t birth,
                               int64_t count, int64_t bytes);
void heap_totals_change(struct heap_totals *totals, enum metric_id metric, uint32_t site,
                        uint32_t birth, int64_t amount);

/* Moves the sums to `out`, and starts those of the tick that begins at `end_ns`. */
void heap_totals_flush(struct heap_totals *totals, uint64_t end_ns);

#endif
