#include "sampler/estimates/sampled_wakers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MISSED_SAMPLES = 32, /* in a row, after which a waker is taken to have stopped */
    LONG_CLASS = 24,     /* from 17 ms on, the wakers of far briefer waits are no guide */
    MAX_CLASSES_BELOW = 5,
};

static int16_t class_of(uint64_t length_ns)
{
    return (int16_t)ilogb((double)MAX(length_ns, 1));
}

void sampled_wakers_add(struct wait_site *site, struct waker waker, uint64_t length_ns,
                        uint32_t period)
{
    struct sampled_waker added = {waker.site, waker.tid, class_of(length_ns), period > 1};
    struct sampled_waker *list = site->sampled_wakers;
    size_t index = 0;

    while (index < SAMPLED_WAKERS - 1 && (list[index].length_class != added.length_class ||
                                          list[index].has_gaps != added.has_gaps))
        index++;
    memmove(list + 1, list, index * sizeof *list);
    list[0] = added;
    site->missable_count = MAX(site->missable_count, period * MISSED_SAMPLES);
}

static struct waker find_nearest(const struct wait_site *site, uint64_t length_ns,
                                 struct waker_test test)
{
    const struct sampled_waker *nearest = NULL;
    int own = class_of(length_ns);

    for (size_t i = 0; i < SAMPLED_WAKERS; i++) {
        const struct sampled_waker *one = &site->sampled_wakers[i];

        if (one->site &&
            (own < LONG_CLASS || one->length_class > own - MAX_CLASSES_BELOW ||
             one->length_class >= LONG_CLASS) &&
            (!nearest || abs(one->length_class - own) < abs(nearest->length_class - own)) &&
            (!test.holds || test.holds(test.context, one->tid)))
            nearest = one;
    }
    return nearest ? (struct waker){nearest->site, nearest->tid, 1} : (struct waker){0};
}

struct waker sampled_wakers_guess(const struct wait_site *site, uint64_t length_ns)
{
    return find_nearest(site, length_ns, (struct waker_test){0});
}

struct waker sampled_wakers_take_missed(struct wait_site *site, uint64_t length_ns,
                                        struct waker_test is_missable)
{
    if (!site->missable_count)
        return (struct waker){0};
    site->missable_count--;
    return find_nearest(site, length_ns, is_missable);
}
