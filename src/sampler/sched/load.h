/* How often the target switches, and how much of its time an observer of that may take. */
#ifndef DPROF_SAMPLER_SCHED_LOAD_H
#define DPROF_SAMPLER_SCHED_LOAD_H

#include "sampler/offcpu/state.h"

struct sched_load {
    double switch_hz;
    double start_hz; /* of threads */
    /* The time of how many cores a budget is a share of: those that the target keeps busy, unless
     * a few threads do most of the switching. It is at least 1. */
    double cores;
    uint64_t start_count; /* its user counts them */

    /* As of the last measurement: */
    uint64_t measured_ns;
    uint64_t old_switch_count;
    uint64_t old_start_count;
    uint64_t old_cpu_ns;
};

/* Time that a source may still cost the target. */
struct sched_credit {
    double left_ns;
    uint64_t renewed_ns;
};

/* Renews the figures about once in each tick. */
void sched_load_measure(struct sched_load *load, struct offcpu_state *state, uint64_t now_ns);
/* Adds that share of the time since the last call. */
void sched_credit_renew(struct sched_credit *credit, const struct sched_load *load, double share,
                        uint64_t now_ns);

#endif
