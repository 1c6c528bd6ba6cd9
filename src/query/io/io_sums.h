/* The I/O in the last query's range, by object. Its filter applies, but not its metric. */
#ifndef DPROF_QUERY_IO_IO_SUMS_H
#define DPROF_QUERY_IO_IO_SUMS_H

#include "query/table/latencies.h"
#include "store/io_object.h"

struct io_sum {
    uint64_t key;        /* the same for the same row of a later query */
    uint64_t object_key; /* never 0, and the same for every operation on one object */
    const char *name;
    const char *kind;
    unsigned operation; /* with its flags; by object, the flags alone */
    int64_t calls[IO_OPERATION_COUNT];
    int64_t bytes[IO_WRITE + 1];
    int64_t time_ns;
    int64_t sampled_ns;   /* the part of that which waits give */
    bool is_sampled;      /* it has only that */
    bool is_unattributed; /* so only its bytes are known */
    /* These aren't kept by stack, so a query that picks stacks has none: */
    int64_t errors;
    int64_t latency_ns; /* unlike `time_ns`, it has a copy's time at both ends */
    struct latencies latencies;
};

typedef VEC(struct io_sum) io_sum_vec;

enum io_grouping {
    IO_BY_OBJECT,
    IO_BY_OPERATION, /* on each object */
};

/* `ids` gets, by series, one more than the index of its sum, or 0. */
io_sum_vec io_sums_gather(const struct query_engine *engine, enum io_grouping grouping,
                          u32_vec *ids);
/* Fills in the minimum, the percentiles and the maximum. */
void io_sums_measure_latencies(const struct query_engine *engine, io_sum_vec *sums,
                               const u32_vec *ids);
int64_t io_sum_count_calls(const struct io_sum *sum);

#endif
