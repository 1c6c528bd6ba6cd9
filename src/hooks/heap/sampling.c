#include "hooks/heap/sampling.h"

enum {
    BUDGET_DIVISOR = 100,
    MAX_WINDOW = 1 << 18,
    FIRST_MAX_WINDOW = 1024,
    FIRST_QUOTA = 256,
    MIN_QUOTA = 4,
    MAX_CREDIT_US = 10000,
    GRANT_US = 200,
    MAX_EVENT_US = 10, /* a longer one was interrupted */
    /* For the block's release, and for what the event pushes out of the program's caches. */
    EXTRA_EVENT_NS = 400,
};

#define NO_QUOTA UINT32_MAX

static uint64_t least(uint64_t left, uint64_t right)
{
    return left < right ? left : right;
}

void sampling_init(struct sampling *sampling, uint32_t allowance, uint32_t cycles_per_us,
                   uint64_t timestamp)
{
    *sampling = (struct sampling){.allowance = allowance,
                                  .quota = NO_QUOTA,
                                  .random = (uint32_t)timestamp | 1,
                                  .cycles_per_us = cycles_per_us,
                                  .credited_timestamp = timestamp,
                                  .planned_timestamp = timestamp};
}

/* Returns how far into a new window its point lies. */
static size_t open_window(struct sampling *sampling, struct stratum *stratum)
{
    sampling->random ^= sampling->random << 13;
    sampling->random ^= sampling->random >> 17;
    sampling->random ^= sampling->random << 5;

    uint32_t before = (uint32_t)((uint64_t)sampling->random * stratum->window >> 32);

    stratum->rest = stratum->window - before;
    return before;
}

static void add_credit(struct sampling *sampling, uint64_t timestamp)
{
    int64_t limit = (int64_t)sampling->cycles_per_us * MAX_CREDIT_US;

    sampling->credit += (int64_t)((timestamp - sampling->credited_timestamp) / BUDGET_DIVISOR);
    sampling->credit = sampling->credit < limit ? sampling->credit : limit;
    sampling->credited_timestamp = timestamp;
}

/* Half of the events are shared equally among the strata, and half by cost. */
static void share_out(struct sampling *sampling, const struct strata *strata, uint64_t affordable)
{
    uint64_t cost = 0;
    uint64_t busy_count = 0;

    for (size_t i = 0; i < SAMPLING_STRATA; i++) {
        cost += strata->items[i].cost;
        busy_count += strata->items[i].cost != 0;
    }
    sampling->quota = (uint32_t)least(affordable / (2 * busy_count + 1) + MIN_QUOTA, NO_QUOTA);
    sampling->max_window = (uint32_t)least(2 * cost / (affordable + 1), MAX_WINDOW);
}

static void refit(struct sampling *sampling, struct strata *strata)
{
    for (size_t i = 0; i < SAMPLING_STRATA; i++) {
        struct stratum *stratum = &strata->items[i];

        *stratum = (struct stratum){
            .window = (uint32_t)least(stratum->cost / sampling->quota, sampling->max_window)};
        strata->countdowns[i] = open_window(sampling, stratum);
    }
}

void sampling_plan(struct sampling *sampling, struct strata *strata, uint64_t skipped_count,
                   uint64_t timestamp)
{
    uint64_t elapsed = timestamp - sampling->planned_timestamp;

    if (sampling->allowance)
        return;
    add_credit(sampling, timestamp);

    uint64_t budget =
        elapsed / BUDGET_DIVISOR + (uint64_t)(sampling->credit > 0 ? sampling->credit / 4 : 0);
    uint64_t affordable = budget / (sampling->spent / (sampling->events + 1) + 1);
    sampling->quota = NO_QUOTA;
    sampling->max_window = 0;
    if (sampling->events + skipped_count - sampling->skipped_count > affordable)
        share_out(sampling, strata, affordable);
    refit(sampling, strata);
    sampling->planned_timestamp = timestamp;
    sampling->skipped_count = skipped_count;
    sampling->spent = sampling->events = 0;
}

/* A stratum that runs past its quota gets wider windows at once, without waiting for a plan. */
static uint32_t widen(const struct sampling *sampling, struct stratum *stratum, uint64_t cost)
{
    uint64_t wider =
        least(2 * (cost > stratum->window ? cost : stratum->window), sampling->max_window);

    if (++stratum->events <= sampling->quota || wider <= stratum->window)
        return stratum->window;
    stratum->events = 0;
    return (uint32_t)wider;
}

uint32_t sampling_take(struct sampling *sampling, struct strata *strata, size_t index,
                       size_t size_bytes)
{
    struct stratum *stratum = &strata->items[index];
    size_t *countdown = &strata->countdowns[index];
    size_t cost = hook_block_cost(size_bytes);
    uint32_t weight = 0;

    if (sampling->allowance)
        return 0;

    uint32_t window = widen(sampling, stratum, cost);

    if (cost >= 2 * (size_t)stratum->window) {
        stratum->cost += least(cost, MAX_WINDOW);
        if (stratum->window != window) {
            stratum->window = window;
            *countdown = open_window(sampling, stratum);
        }
        return 0;
    }
    while (*countdown < cost) {
        weight += stratum->window;
        *countdown += stratum->rest;
        stratum->window = window;
        *countdown += open_window(sampling, stratum);
    }
    *countdown -= cost;
    stratum->cost += weight;
    return weight;
}

/* Each tightening gets a grant with which to show its effect. */
void sampling_charge(struct sampling *sampling, uint64_t start_timestamp, uint64_t end_timestamp)
{
    uint64_t per_us = sampling->cycles_per_us;
    uint64_t spent = least(end_timestamp - start_timestamp, per_us * MAX_EVENT_US) +
                     per_us * EXTRA_EVENT_NS / 1000;

    if (sampling->allowance) {
        sampling->allowance--;
        sampling->planned_timestamp = end_timestamp;
        return;
    }
    sampling->events++;
    sampling->spent += spent;
    sampling->credit -= (int64_t)spent;
    if (sampling->credit < 0)
        add_credit(sampling, end_timestamp);
    if (sampling->credit >= 0)
        return;
    sampling->credit = (int64_t)per_us * GRANT_US;
    sampling->quota = (uint32_t)least(sampling->quota / 2 + 1, FIRST_QUOTA);
    sampling->max_window = (uint32_t)least(2 * sampling->max_window + FIRST_MAX_WINDOW, MAX_WINDOW);
}
