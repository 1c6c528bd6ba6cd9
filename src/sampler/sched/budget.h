/* Divides the 1% of its time that the scheduler's events may cost the target. Switch records come
 * first, since totals rest on them, and wakers next, since polling can stand in for samples of
 * most switches. */
#ifndef DPROF_SAMPLER_SCHED_BUDGET_H
#define DPROF_SAMPLER_SCHED_BUDGET_H

#include "sampler/sched/load.h"

/* As measured on a server in a virtual machine, whose caches are cold after each wait. An event
 * that is open costs something at every switch, even if it takes no sample there. */
#define BUDGET_RECORD_NS 650.0
#define BUDGET_SAMPLE_NS 15000.0
#define BUDGET_SWITCH_EVENT_NS 600.0
#define BUDGET_WAKE_EVENT_NS 1200.0

/* The least for samples of switches, where preemptions need them. */
#define BUDGET_PREEMPTIONS_SHARE 0.0015

/* Shares of each of the load's cores. */
struct sched_budget {
    double records;
    double wakers;
    double switch_samples;
};

struct sched_needs {
    bool has_records;
    bool wakers;
    bool preemptions; /* their stacks */
};

struct sched_budget sched_budget_divide(const struct sched_load *load, struct sched_needs needs);
/* The share that something takes, at that cost for each switch. */
double sched_budget_share(const struct sched_load *load, double switch_ns);
/* How many samples a second fit in a share. */
double sched_budget_sample_hz(double share);

#endif
