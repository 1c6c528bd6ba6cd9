#include "sampler/perf/periods.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "sampler/core/jitter.h"

enum {
    /* Work is likeliest to have the nominal period, or a multiple, so draws keep clear of it. */
    NEAREST_PERCENT = 2,
    FARTHEST_PERCENT = 10,
    SAMPLES_PER_PERIOD = 64,
};

/* A change starts a period, so its own moment must be in step with nothing. */
#define MAX_DELAY_NS (100 * NS_PER_MS)

void perf_periods_free(struct perf_periods *periods)
{
    vec_free(&periods->origins);
    vec_free(&periods->stale);
    map_free(&periods->numbers);
}

uint32_t perf_periods_draw(struct perf_periods *periods, uint64_t nominal_ns)
{
    uint64_t distance_ns =
        nominal_ns * NEAREST_PERCENT / 100 +
        jitter_random(&periods->random, nominal_ns * (FARTHEST_PERCENT - NEAREST_PERCENT) / 100);

    return (uint32_t)(jitter_random(&periods->random, 2) ? nominal_ns + distance_ns
                                                         : nominal_ns - distance_ns);
}

uint64_t perf_periods_longest_ns(uint64_t nominal_ns)
{
    return nominal_ns + nominal_ns * FARTHEST_PERCENT / 100;
}

void perf_periods_add(struct perf_periods *periods, uint64_t id, struct event_origin origin)
{
    vec_push(&periods->origins, origin);
    map_put(&periods->numbers, id, periods->origins.count);
}

/* Sets are added in order. */
void perf_periods_retire(struct perf_periods *periods, uint32_t first_set, uint32_t last_set)
{
    for (size_t i = periods->origins.count; i-- && periods->origins.items[i].set >= first_set;)
        if (periods->origins.items[i].set <= last_set)
            periods->origins.items[i].fd = -1;
}

struct event_origin *perf_periods_find(const struct perf_periods *periods, uint64_t id)
{
    uint64_t number = map_get(&periods->numbers, id);

    return number ? &periods->origins.items[number - 1] : NULL;
}

uint64_t perf_periods_weigh(struct perf_periods *periods, struct event_origin *origin,
                            uint64_t time_ns)
{
    if (time_ns < origin->changed_ns)
        return origin->earlier_period_ns;

    uint64_t weight_ns = (uint64_t)origin->period_ns + origin->carried_ns;

    origin->carried_ns = 0;
    if (++origin->sample_count != SAMPLES_PER_PERIOD)
        return weight_ns;
    if (!periods->stale.count)
        periods->due_ns = clock_now_ns() + jitter_random(&periods->random, MAX_DELAY_NS);
    vec_push(&periods->stale, (uint32_t)(origin - periods->origins.items));
    return weight_ns;
}

uint64_t perf_periods_due_ns(const struct perf_periods *periods)
{
    return periods->stale.count ? periods->due_ns : UINT64_MAX;
}

/* The kernel drops the period in progress, which is half used on average. */
static void change(struct event_origin *origin, uint64_t period_ns)
{
    if (origin->fd < 0 || ioctl(origin->fd, PERF_EVENT_IOC_PERIOD, &period_ns) != 0)
        return;
    origin->changed_ns = clock_now_ns();
    origin->earlier_period_ns = origin->period_ns;
    origin->carried_ns = origin->period_ns / 2;
    origin->period_ns = (uint32_t)period_ns;
    origin->sample_count = 0;
}

void perf_periods_vary(struct perf_periods *periods, uint64_t nominal_ns)
{
    if (clock_now_ns() < perf_periods_due_ns(periods))
        return;
    for (size_t i = 0; i < periods->stale.count; i++)
        change(&periods->origins.items[periods->stale.items[i]],
               perf_periods_draw(periods, nominal_ns));
    periods->stale.count = 0;
}
