/* Turns one thread's sampled allocations into counts and bytes by site.
 *
 * The hooks count exactly what they skip. In each tick the samples' weights are scaled to that
 * count, so that shares are estimates and totals are not. A zeroed one is ready. */
#ifndef DPROF_COLLECT_HEAP_HEAP_ESTIMATE_H
#define DPROF_COLLECT_HEAP_HEAP_ESTIMATE_H

#include "collect/heap/heap_totals.h"

struct heap_sample {
    uint32_t site;
    uint32_t size_bytes;
    double weight; /* how many allocations it stands for */
};

struct heap_estimate {
    VEC(struct heap_sample) samples; /* of the open tick */
    double rounding;                 /* left over from whole numbers of blocks */
    /* Allocations that are known to have happened, and have no site yet: */
    uint64_t unassigned_count;
    uint64_t unassigned_bytes;
};

void heap_estimate_free(struct heap_estimate *estimate);
/* Returns the weight as a whole number, rounded so that the errors cancel. */
uint32_t heap_estimate_add(struct heap_estimate *estimate, struct heap_sample sample);
/* Shares what is unassigned among the samples. It stretches the weights only so far, and after a
 * loss not at all. */
void heap_estimate_settle(struct heap_estimate *estimate, struct heap_totals *totals,
                          bool has_lost);
/* Charges what is still unassigned to one site. */
void heap_estimate_assign_rest(struct heap_estimate *estimate, struct heap_totals *totals,
                               uint32_t site);

#endif
