/* Decides which of a thread's allocations get a stack, so that those cost it about 1% of its time.
 *
 * Allocations fall into strata by their caller and stack pointer, so that a quiet site stays exact
 * beside a busy one. A stratum lays its allocations end to end by cost, cuts that line into
 * windows, and picks one random point in each. The allocation under the point stands for the whole
 * window, which makes sums unbiased. One that costs two windows or more is always recorded. */
#ifndef DPROF_HOOKS_HEAP_SAMPLING_H
#define DPROF_HOOKS_HEAP_SAMPLING_H

#include "abi/hook_record.h"

enum {
    SAMPLING_STRATA = 256,
};

struct stratum {
    uint32_t window; /* 0 while every allocation is recorded */
    uint32_t rest;   /* of the window, after the point */
    uint32_t events; /* since the window last changed */
    uint64_t cost;   /* of its allocations since the last plan, as estimated */
};

/* Zeroed, they record everything. */
struct strata {
    size_t countdowns[SAMPLING_STRATA]; /* to each one's point */
    struct stratum items[SAMPLING_STRATA];
};

/* Times are in cycles. */
struct sampling {
    uint32_t allowance; /* events that are still to be recorded whatever they cost */
    uint32_t quota;     /* events that each stratum may have between plans */
    uint32_t max_window;
    uint32_t random;
    uint32_t cycles_per_us;
    int64_t credit;
    uint64_t credited_timestamp;

    /* Since the last plan: */
    uint64_t planned_timestamp;
    uint64_t spent;
    uint32_t events;
    uint64_t skipped_count; /* the slot's, at that time */
};

void sampling_init(struct sampling *sampling, uint32_t allowance, uint32_t cycles_per_us,
                   uint64_t timestamp);
/* Fits the windows to what has happened since the last time. The moment must not depend on where
 * the points fall, so dprof chooses it. */
void sampling_plan(struct sampling *sampling, struct strata *strata, uint64_t skipped_count,
                   uint64_t timestamp);
/* For an allocation that sampling_skips has turned down. Returns the cost that it stands for, or 0
 * if it stands for itself. */
uint32_t sampling_take(struct sampling *sampling, struct strata *strata, size_t index,
                       size_t size_bytes);
/* Counts the time that its record took. */
void sampling_charge(struct sampling *sampling, uint64_t start_timestamp, uint64_t end_timestamp);

static inline size_t sampling_index(uintptr_t caller, uintptr_t sp)
{
    return (caller ^ sp) / sizeof(size_t) % SAMPLING_STRATA;
}

/* Passes over the allocation, unless it is to be recorded. */
static inline bool sampling_skips(struct strata *strata, size_t index, size_t size_bytes)
{
    size_t left;

    if (__builtin_sub_overflow(strata->countdowns[index], hook_block_cost(size_bytes), &left))
        return false;
    strata->countdowns[index] = left;
    return true;
}

#endif
