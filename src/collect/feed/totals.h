/* Sums what the consumers report by site, until the tick closes. Sites are those of the persistent
 * catalog. A zeroed one is empty. */
#ifndef DPROF_COLLECT_FEED_TOTALS_H
#define DPROF_COLLECT_FEED_TOTALS_H

#include "base/map.h"
#include "collect/record/persistent.h"

struct site_cell {
    uint32_t site;
    enum metric_id metric;
    uint64_t detail;
    int64_t value;
};

struct totals {
    VEC(struct site_cell) cells;
    struct map places; /* for those that are sums: from totals_key to 1 + an index */
};

static inline uint64_t totals_key(enum metric_id metric, uint32_t site, uint32_t detail)
{
    return (uint64_t)detail << 32 | (uint64_t)metric << CELL_SERIES_BITS | site;
}

void totals_free(struct totals *totals);
/* To a sum, or to a bucket of a distribution. */
void totals_add(struct totals *totals, enum metric_id metric, uint32_t site, uint32_t detail,
                int64_t amount);
/* A cell that is written as it is, even if its value is 0. */
void totals_put(struct totals *totals, enum metric_id metric, uint32_t site, uint64_t detail,
                int64_t value);
/* Writes the cells, and starts those of the next tick. */
void totals_flush(struct totals *totals, struct persistent *persistent, struct tick_writer *ticks,
                  uint64_t start_ns, uint64_t end_ns);

#endif
