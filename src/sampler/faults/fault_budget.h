/* While any fault event exists, the kernel spends about 150 ns on each fault of the target, whether
 * or not that is sampled. So after very many faults, all events are closed for a rest. The samples
 * that follow also stand for the faults that were missed. A zeroed one has its whole allowance. */
#ifndef DPROF_SAMPLER_FAULTS_FAULT_BUDGET_H
#define DPROF_SAMPLER_FAULTS_FAULT_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

struct fault_budget {
    double debt;   /* in faults of one thread */
    uint64_t seen; /* faults, since the last review */
    uint64_t reviewed_ns;
    uint64_t rest_until_ns; /* 0 unless it rests */
    double turn_faults;     /* that the turn after the rest should see */
    /* During that turn: */
    uint64_t missed; /* that no sample stands for yet */
    double missed_per_fault;
    uint64_t turn_until_ns;
};

/* Returns the weight of a sample. */
uint32_t fault_budget_count(struct fault_budget *budget, uint32_t period, uint64_t time_ns);
/* Starts a rest if one is due, and returns whether it did. */
bool fault_budget_review(struct fault_budget *budget, double busy_thread_count, uint64_t now_ns);
void fault_budget_end_rest(struct fault_budget *budget, uint64_t missed, uint64_t now_ns);
/* Whether samples are still to come for faults that have been missed. */
bool fault_budget_is_behind(const struct fault_budget *budget, uint64_t now_ns);

#endif
