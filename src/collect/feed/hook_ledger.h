/* Sums what the hooks report by site, until the tick closes. Sites are those of struct lasting, and
 * births are as in struct holding. A zeroed ledger is empty. */
#ifndef DPROF_COLLECT_FEED_HOOK_LEDGER_H
#define DPROF_COLLECT_FEED_HOOK_LEDGER_H

#include "base/map.h"
#include "collect/feed/lasting.h"

/* An amount, in two parts: up to the heap's highest point in the tick so far, and since. */
struct split_sum {
    int64_t before;
    int64_t after;
    uint64_t peak_count; /* the ledger's, when `after` was last added to */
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

struct hook_ledger {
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

void hook_ledger_free(struct hook_ledger *ledger);

/* Allocations of one size. A count of 0 adds only bytes. */
void hook_ledger_count(struct hook_ledger *ledger, uint32_t site, uint64_t size_bytes,
                       int64_t count, int64_t bytes);
/* The same for allocations of which only the sums are known. */
void hook_ledger_count_unsized(struct hook_ledger *ledger, uint32_t site, int64_t count,
                               int64_t bytes);
void hook_ledger_count_short_lived(struct hook_ledger *ledger, uint32_t site, int64_t count);
/* Both change a balance; a release is negative. */
void hook_ledger_change_heap(struct hook_ledger *ledger, uint32_t site, uint32_t birth,
                             int64_t count, int64_t bytes);
void hook_ledger_change(struct hook_ledger *ledger, enum metric_id metric, uint32_t site,
                        uint32_t birth, int64_t amount);

/* To a sum, or to a bucket of a distribution. */
void hook_ledger_add(struct hook_ledger *ledger, enum metric_id metric, uint32_t site,
                     uint32_t detail, int64_t amount);
/* A cell that is written as it is, even if its value is 0. */
void hook_ledger_put(struct hook_ledger *ledger, enum metric_id metric, uint32_t site,
                     uint64_t detail, int64_t value);

/* Writes the sums, and starts those of the next tick. */
void hook_ledger_flush(struct hook_ledger *ledger, struct lasting *lasting,
                       struct tick_writer *ticks, uint64_t start_ns, uint64_t end_ns);

#endif
