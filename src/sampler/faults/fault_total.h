/* Checks the sampled page faults against the kernel's counts, and delivers the rest without a
 * stack. A zeroed one is ready. */
#ifndef DPROF_SAMPLER_FAULTS_FAULT_TOTAL_H
#define DPROF_SAMPLER_FAULTS_FAULT_TOTAL_H

#include "sampler/core/state.h"

struct fault_total {
    uint64_t delivered; /* since the last reading; the caller adds what its samples stand for */
    uint64_t counted;   /* by the kernel, at that reading */
    bool has_reading;
    uint64_t next_ns;
};

/* For each tick. It reads about once a second, or less often among many threads. */
void fault_total_reconcile(struct fault_total *total, struct sampler *sampler, uint64_t end_ns,
                           bool is_final);
/* The faults since the last reading that no sample stands for. */
uint64_t fault_total_count_missed(const struct fault_total *total, const struct sampler *sampler);
/* Leaves out the time up to the next tick, as for a pause. */
void fault_total_skip(struct fault_total *total);

#endif
