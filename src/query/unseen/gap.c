#include "query/unseen/gap.h"

#include <stdio.h>

#include "base/clock.h"

/* Less than this comes and goes with the start of any program. */
#define NOTABLE_NS ((int64_t)(50 * NS_PER_MS))

struct gap *unseen_add(const struct gap_search *search, enum gap_weight weight, const char *format,
                       ...)
{
    struct unseen *unseen = search->unseen;
    size_t place = unseen->gaps.count;
    char text[1024];

    FORMAT_ARGUMENTS(text, sizeof text, format);
    vec_resize(&unseen->gaps, place + 1);
    for (; place && unseen->gaps.items[place - 1].weight > weight; place--)
        unseen->gaps.items[place] = unseen->gaps.items[place - 1];
    unseen->gaps.items[place] = (struct gap){memory_copy_text(text), weight, false};
    return &unseen->gaps.items[place];
}

bool unseen_is_notable(int64_t part_ns, int64_t whole_ns)
{
    return part_ns >= NOTABLE_NS && part_ns >= whole_ns / GAP_NOTABLE_FRACTION;
}

double unseen_count_ticks(const struct gap_search *search)
{
    return (double)(search->overview.covered.to_ns - search->overview.covered.from_ns) / TICK_NS;
}

bool unseen_is_polled(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;

    return (double)profile_count(engine->profile, METRIC_POLLED, engine->query.range) >
           unseen_count_ticks(search) / 2;
}
