#include "hooks/sampling.h"

enum {
    BUDGET_DIVISOR = 100,
    MAX_WINDOW = 1 << 20,
    FIRST_MAX_WINDOW = 1024,
    FIRST_QUOTA = 256,
    MIN_QUOTA = 4,
    MAX_CREDIT_US = 10000,
    GRANT_US = 200,
    /* A longer event was interrupted. The constant stands for the release, and dprof's own work. */
    MAX_EVENT_US = 10,
    EXTRA_EVENT_NS = 150,
};

#define NO_QUOTA UINT32_MAX

static uint64_t least(uint64_t left, uint64_t right)
{
    return left < right ? left : right;
}

void sampling_init(struct sampling *sampling, uint32_t allowance, uint32_t stamps_per_us,
                   uint64_t stamp)
{
    *sampling = (struct sampling){.allowance = allowance,
                                  .quota = NO_QUOTA,
                                  .random = (uint32_t)stamp | 1,
                                  .stamps_per_us = stamps_per_us,
                                  .credited_stamp = stamp,
                                  .planned_stamp = stamp};
}

/* Returns how far into a new window its point lies. */
static int32_t open_window(struct sampling *sampling, struct strata *strata, unsigned index)
{
    uint32_t window = strata->now[index].window;

    sampling->random ^= sampling->random << 13;
    sampling->random ^= sampling->random >> 17;
    sampling->random ^= sampling->random << 5;
    strata->history[index].rest = (uint32_t)((uint64_t)sampling->random * window >> 32);
    return (int32_t)(window - strata->history[index].rest);
}

static void add_credit(struct sampling *sampling, uint64_t stamp)
{
    int64_t limit = (int64_t)sampling->stamps_per_us * MAX_CREDIT_US;

    sampling->credit += (int64_t)((stamp - sampling->credited_stamp) / BUDGET_DIVISOR);
    sampling->credit = sampling->credit < limit ? sampling->credit : limit;
    sampling->credited_stamp = stamp;
}

/* Half of the events are shared equally among the strata, and half by cost. */
static void share_out(struct sampling *sampling, struct strata *strata, uint64_t affordable,
                      bool affords_all)
{
    uint64_t cost = 0;
    uint64_t busy_count = 0;

    for (unsigned i = 0; i < SAMPLING_STRATA; i++) {
        cost += strata->history[i].cost;
        busy_count += strata->history[i].cost != 0;
    }
    sampling->quota = (uint32_t)least(affordable / (2 * busy_count + 1) + MIN_QUOTA, NO_QUOTA);
    sampling->max_window = (uint32_t)least(2 * cost / (affordable + 1), MAX_WINDOW);
    if (affords_all) {
        sampling->quota = NO_QUOTA;
        sampling->max_window = 0;
    }
    for (unsigned i = 0; i < SAMPLING_STRATA; i++) {
        uint64_t window = least(strata->history[i].cost / sampling->quota, sampling->max_window);

        strata->history[i] = (struct stratum_history){0};
        strata->now[i].window = (uint32_t)window;
        strata->now[i].countdown = open_window(sampling, strata, i);
    }
}

void sampling_plan(struct sampling *sampling, struct strata *strata, uint64_t skipped_count,
                   uint64_t stamp)
{
    if (sampling->allowance)
        return;
    add_credit(sampling, stamp);

    uint64_t budget = (stamp - sampling->planned_stamp) / BUDGET_DIVISOR +
                      (uint64_t)(sampling->credit > 0 ? sampling->credit / 4 : 0);
    uint64_t affordable = budget / (sampling->spent / (sampling->events + 1) + 1);

    share_out(sampling, strata, affordable,
              sampling->events + skipped_count - sampling->skipped_count <= affordable);
    sampling->planned_stamp = stamp;
    sampling->skipped_count = skipped_count;
    sampling->spent = sampling->events = 0;
}

/* A stratum that runs past its quota gets wider windows at once, without waiting for a plan. */
static void widen(const struct sampling *sampling, struct strata *strata, unsigned index,
                  uint64_t cost)
{
    struct stratum *stratum = &strata->now[index];
    uint64_t wider =
        least(2 * (cost > stratum->window ? cost : stratum->window), sampling->max_window);

    if (++strata->history[index].events > sampling->quota && wider > stratum->window) {
        stratum->window = (uint32_t)wider;
        strata->history[index].events = 0;
    }
}

uint32_t sampling_take(struct sampling *sampling, struct strata *strata, unsigned index,
                       size_t size_bytes)
{
    struct stratum *stratum = &strata->now[index];
    struct stratum_history *history = &strata->history[index];
    uint64_t cost = (uint64_t)size_bytes + HOOK_BLOCK_BASE_COST;
    uint32_t window = stratum->window;
    uint32_t weight = window;

    if (sampling->allowance)
        return 0;
    if (size_bytes >= window) {
        history->cost += least(cost, MAX_WINDOW);
        widen(sampling, strata, index, cost);
        if (stratum->window != window)
            stratum->countdown = open_window(sampling, strata, index);
        return 0;
    }
    widen(sampling, strata, index, cost);
    for (stratum->countdown -= (int32_t)cost;; weight += stratum->window) {
        stratum->countdown += (int32_t)history->rest;
        stratum->countdown += open_window(sampling, strata, index);
        if (stratum->countdown > 0)
            break;
    }
    history->cost += weight;
    return weight;
}

/* Each tightening gets a grant with which to show its effect. */
void sampling_charge(struct sampling *sampling, uint64_t start_stamp, uint64_t end_stamp)
{
    uint64_t per_us = sampling->stamps_per_us;
    uint64_t spent =
        least(end_stamp - start_stamp, per_us * MAX_EVENT_US) + per_us * EXTRA_EVENT_NS / 1000;

    if (sampling->allowance) {
        sampling->allowance--;
        sampling->planned_stamp = end_stamp;
        return;
    }
    sampling->events++;
    sampling->spent += spent;
    sampling->credit -= (int64_t)spent;
    if (sampling->credit < 0)
        add_credit(sampling, end_stamp);
    if (sampling->credit >= 0)
        return;
    sampling->credit = (int64_t)per_us * GRANT_US;
    sampling->quota = (uint32_t)least(sampling->quota / 2 + 1, FIRST_QUOTA);
    sampling->max_window = (uint32_t)least(2 * sampling->max_window + FIRST_MAX_WINDOW, MAX_WINDOW);
}
