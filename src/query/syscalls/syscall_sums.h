/* The system calls in the last query's range, by name. Its filter applies, but not its metric. */
#ifndef DPROF_QUERY_SYSCALLS_SYSCALL_SUMS_H
#define DPROF_QUERY_SYSCALLS_SYSCALL_SUMS_H

#include "query/table/latencies.h"
#include "query/table/view.h"

struct syscall_sum {
    uint64_t key; /* never 0, and the same for the same row of a later query */
    const char *name;
    int64_t time_ns;
    bool is_counted; /* otherwise only its time is known, from samples */
    int64_t calls;
    /* These aren't kept by stack, so a query that picks stacks has none: */
    int64_t errors;
    struct latencies latencies;
};

typedef VEC(struct syscall_sum) syscall_sum_vec;

extern const struct view view_syscalls, view_syscall_details;

/* `ids` gets, by series, one more than the index of its sum, or 0. */
syscall_sum_vec syscall_sums_gather(const struct query_engine *engine, u32_vec *ids);

#endif
