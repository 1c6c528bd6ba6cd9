#include "sampler/estimates/sampled_wakers.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MISSED_SAMPLES = 32, /* in a row, after which a waker is taken to have stopped */
    LONG_CLASS = 24,     /* from 17 ms on, the wakers of far briefer waits are no guide */
    NO_CLASS = -1,
    MAX_CLASSES_BELOW = 5,
    OTHER_WAIT_CLASSES = 2, /* a waker that had waited elsewhere is as far as that */
};

static int16_t class_of(uint64_t length_ns)
{
    return (int16_t)ilogb((double)MAX(length_ns, 1));
}

static uint8_t hash_own_wait(struct waker_clues clues, pid_t tid)
{
    const struct wait_site *site = clues.find_own_wait(clues.context, tid);

    return site ? (uint8_t)(1 + site->stack_hash % UINT8_MAX) : 0;
}

static bool replaces(const struct sampled_waker *added, const struct sampled_waker *old)
{
    return added->length_class == old->length_class &&
           (added->length_class == NO_CLASS
                ? added->site == old->site
                : added->after == old->after && added->has_gaps == old->has_gaps);
}

static void add(struct wait_site *site, struct sampled_waker added)
{
    struct sampled_waker *list = site->sampled_wakers;
    size_t index = 0;

    while (index < SAMPLED_WAKERS - 1 && !replaces(&added, &list[index]))
        index++;
    memmove(list + 1, list, index * sizeof *list);
    list[0] = added;
}

void sampled_wakers_add(struct wait_site *site, struct waker waker, struct waker_clues clues,
                        uint32_t period)
{
    add(site, (struct sampled_waker){waker.site, waker.tid, class_of(clues.length_ns),
                                     hash_own_wait(clues, waker.tid), period > 1});
    site->missable_count = MAX(site->missable_count, period * MISSED_SAMPLES);
}

static struct waker find_nearest(const struct wait_site *site, struct waker_clues clues,
                                 bool was_missed)
{
    const struct sampled_waker *nearest = NULL;
    int own = class_of(clues.length_ns);
    int least = INT_MAX;

    for (size_t i = 0; i < SAMPLED_WAKERS; i++) {
        const struct sampled_waker *one = &site->sampled_wakers[i];
        int distance = abs(one->length_class - own);

        if (!one->site || one->length_class == NO_CLASS || distance >= least ||
            (own >= LONG_CLASS && distance >= MAX_CLASSES_BELOW &&
             one->length_class < LONG_CLASS) ||
            (was_missed && !clues.is_missable(clues.context, one->tid)))
            continue;
        distance += one->after == hash_own_wait(clues, one->tid) ? 0 : OTHER_WAIT_CLASSES;
        if (distance < least) {
            nearest = one;
            least = distance;
        }
    }
    return nearest ? (struct waker){nearest->site, nearest->tid, 1} : (struct waker){0};
}

struct waker sampled_wakers_guess(const struct wait_site *site, struct waker_clues clues)
{
    return find_nearest(site, clues, false);
}

struct waker sampled_wakers_take_missed(struct wait_site *site, struct waker_clues clues)
{
    if (!site->missable_count)
        return (struct waker){0};
    site->missable_count--;
    return find_nearest(site, clues, true);
}

void sampled_wakers_add_polled(struct wait_site *site, struct waker waker)
{
    add(site,
        (struct sampled_waker){.site = waker.site, .tid = waker.tid, .length_class = NO_CLASS});
}

static size_t count_common_callers(const struct sample *left, const struct sample *right)
{
    size_t count = 0;

    for (; count < MIN(left->frame_count, right->frame_count); count++) {
        struct code_frame one = left->frames[left->frame_count - 1 - count];
        struct code_frame other = right->frames[right->frame_count - 1 - count];

        if (one.module != other.module || one.offset != other.offset)
            break;
    }
    return count;
}

struct wait_site *sampled_wakers_match(const struct wait_site *site, struct waker waker,
                                       const struct wait_site *own_wait)
{
    struct wait_site *best = waker.site;

    for (size_t i = 0; i < SAMPLED_WAKERS; i++) {
        const struct sampled_waker *one = &site->sampled_wakers[i];

        if (one->site && one->tid == waker.tid &&
            count_common_callers(&one->site->stack, &own_wait->stack) >
                count_common_callers(&best->stack, &own_wait->stack))
            best = one->site;
    }
    return best;
}
