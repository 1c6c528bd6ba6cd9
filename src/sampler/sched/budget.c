#include "sampler/sched/budget.h"

#define WHOLE_SHARE 0.01
#define LEAST_WAKERS_SHARE 0.0025
#define POLLED_WAKERS_SHARE 0.005 /* records still come and go then */
#define WAKERS_PART (2.0 / 3)     /* of what records leave */

double sched_budget_share(const struct sched_load *load, double switch_ns)
{
    return load->switch_hz * switch_ns / NS_PER_S / load->cores;
}

double sched_budget_sample_hz(double share)
{
    return share * NS_PER_S / BUDGET_SAMPLE_NS;
}

struct sched_budget sched_budget_divide(const struct sched_load *load, struct sched_needs needs)
{
    double kept = needs.preemptions ? BUDGET_PREEMPTIONS_SHARE : 0;
    double left = WHOLE_SHARE - sched_budget_share(load, 2 * BUDGET_RECORD_NS);
    double wakers = !needs.wakers ? 0
                    : needs.has_records
                        ? MAX(MIN(left * WAKERS_PART, left - kept), LEAST_WAKERS_SHARE)
                        : POLLED_WAKERS_SHARE;

    return (struct sched_budget){
        .records = WHOLE_SHARE - kept - (needs.wakers ? LEAST_WAKERS_SHARE : 0),
        .wakers = wakers,
        .switch_samples = needs.has_records ? MAX(left - wakers, kept) : 0};
}
