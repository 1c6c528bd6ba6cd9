/* Uneven intervals, so that sampling can't fall into step with periodic work. */
#ifndef DPROF_SAMPLER_CORE_JITTER_H
#define DPROF_SAMPLER_CORE_JITTER_H

#include "base/clock.h"
#include "base/hash.h"

/* A number below `bound`. `state` may start with any value. */
static inline uint64_t jitter_random(uint64_t *state, uint64_t bound)
{
    *state = hash_mix(*state, clock_now_ns());
    return *state % bound;
}

/* The intervals spread over a whole period. In work of that period, a round's phase is then
 * independent of that of the round before. */
static inline uint64_t jitter_interval_ns(uint64_t *state, uint64_t period_ns)
{
    return period_ns / 2 + jitter_random(state, period_ns);
}

#endif
