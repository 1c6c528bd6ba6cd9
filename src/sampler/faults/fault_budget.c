#include "sampler/faults/fault_budget.h"

#include <sys/param.h>

#include "base/clock.h"

#define FAULTS_PER_S 40000.0 /* of each busy thread; that is 0.6% of its time */
#define MOST_DEBT 100000.0
#define TURN_NS (100 * NS_PER_MS)

uint32_t fault_budget_count(struct fault_budget *budget, uint32_t period, uint64_t time_ns)
{
    uint64_t extra = time_ns < budget->turn_until_ns
                         ? (uint64_t)MIN(period * budget->missed_per_fault, (double)budget->missed)
                         : 0;

    budget->seen += period;
    budget->missed -= extra;
    return (uint32_t)MIN(period + extra, UINT32_MAX / 2);
}

/* A rest earns the next turn, if the rate stays as it is. */
bool fault_budget_review(struct fault_budget *budget, double busy_thread_count, uint64_t now_ns)
{
    if (now_ns < budget->reviewed_ns + TURN_NS / 2)
        return false;

    double length_s = (double)(now_ns - budget->reviewed_ns) / NS_PER_S;
    double faults = (double)budget->seen / MAX(busy_thread_count, 1);
    double turn_share = (double)TURN_NS / NS_PER_S / length_s;

    budget->debt = MAX(budget->debt + faults - FAULTS_PER_S * length_s, 0);
    budget->turn_faults = (double)budget->seen * turn_share;
    budget->seen = 0;
    budget->reviewed_ns = now_ns;
    if (budget->debt <= MOST_DEBT)
        return false;

    double rest_s = (MIN(budget->debt - MOST_DEBT, MOST_DEBT) + faults * turn_share) / FAULTS_PER_S;

    budget->rest_until_ns = now_ns + (uint64_t)(rest_s * NS_PER_S);
    budget->debt = MOST_DEBT - faults * turn_share;
    return true;
}

void fault_budget_end_rest(struct fault_budget *budget, uint64_t missed, uint64_t now_ns)
{
    budget->rest_until_ns = budget->seen = 0;
    budget->reviewed_ns = now_ns;
    budget->missed = missed;
    budget->missed_per_fault = (double)missed / MAX(budget->turn_faults, 1);
    budget->turn_until_ns = now_ns + 3 * TURN_NS;
}

bool fault_budget_is_behind(const struct fault_budget *budget, uint64_t now_ns)
{
    return budget->rest_until_ns || now_ns < budget->turn_until_ns;
}
