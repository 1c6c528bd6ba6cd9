/* Sums I/O calls by site and object, until the tick closes. A zeroed one is empty. */
#ifndef DPROF_COLLECT_IO_IO_TOTALS_H
#define DPROF_COLLECT_IO_IO_TOTALS_H

#include "collect/feed/totals.h"

struct io_call {
    uint32_t site;   /* its thread and stack */
    uint32_t object; /* in the persistent catalog */
    uint64_t duration_ns;
    int64_t result;    /* bytes, or an errno below 0 */
    bool is_untimed;   /* its time counts for another object */
    bool is_accounted; /* /proc/PID/io counts its bytes too */
};

struct io_sums {
    uint32_t site;        /* with the object */
    uint32_t object_site; /* without the stack */
    uint32_t size_bucket; /* of the latest sizes, of which there were `size_count` */
    bool has_sizes;
    int64_t size_count;
    int64_t count;
    int64_t bytes;
    int64_t errors;
    int64_t time_ns;
    int64_t latency_ns;
    int64_t least_ns;
    int64_t slowest_ns[CELLS_LARGEST_KEPT];
};

struct io_totals {
    VEC(struct io_sums) sums;
    struct map places; /* from a site and an object to 1 + an index */
};

void io_totals_free(struct io_totals *io);
void io_totals_add(struct io_totals *io, struct totals *totals, struct persistent *persistent,
                   const struct io_call *call);
/* Moves the sums to the feed's totals. */
void io_totals_flush(struct io_totals *io, struct totals *totals);

#endif
