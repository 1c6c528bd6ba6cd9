/* Keeps what a thread spends on one kind of stack near 1% of its time, after an allowance. */
#ifndef DPROF_HOOKS_CORE_BUDGET_H
#define DPROF_HOOKS_CORE_BUDGET_H

#include "hooks/core/process.h"

enum {
    BUDGET_STACK_US = 50, /* a stack and its record cost about 1% of this */
    BUDGET_EARLY_STACKS = 20000,
    BUDGET_LATE_STACKS = 1000,
    BUDGET_MAX_SAVED_STACKS = 10000,
};

struct budget {
    uint32_t stacks;    /* that it can afford now */
    uint64_t timestamp; /* up to which it has earned them */
};

static inline struct budget budget_create(bool is_early)
{
    return (struct budget){is_early ? BUDGET_EARLY_STACKS : BUDGET_LATE_STACKS,
                           process_loose_timestamp()};
}

/* Pays for a stack, if it can. */
static inline bool budget_spend(struct budget *budget, uint64_t timestamp)
{
    uint64_t price = process.setting.cycles_per_us * BUDGET_STACK_US;

    /* It saves up for a few at a time, since dividing is slow. */
    if (!budget->stacks && (int64_t)(timestamp - budget->timestamp) >= (int64_t)price * 16) {
        uint64_t earned = (timestamp - budget->timestamp) / price;

        budget->stacks =
            earned < BUDGET_MAX_SAVED_STACKS ? (uint32_t)earned : BUDGET_MAX_SAVED_STACKS;
        budget->timestamp = timestamp;
    }
    if (!budget->stacks)
        return false;
    budget->stacks--;
    return true;
}

#endif
