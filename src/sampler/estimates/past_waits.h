/* A thread's latest waits whose sites are known. The older they are, the more of those at one site
 * are summed, so that a few entries reach back a long way. */
#ifndef DPROF_SAMPLER_ESTIMATES_PAST_WAITS_H
#define DPROF_SAMPLER_ESTIMATES_PAST_WAITS_H

#include "sampler/core/wait_site.h"

enum {
    PAST_WAITS = 96,
};

struct waker {
    struct wait_site *site; /* NULL if none was seen */
    pid_t tid;
    double weight; /* for how many waits like that one it stands */
};

struct past_wait {
    struct wait_site *site;
    uint64_t from_ns;
    uint64_t to_ns;
    uint64_t unseen_ns; /* of the waits that it stands for */
    struct waker waker;
    double sum_share; /* for a sum, how much of the time between its ends is in it; else 0 */
};

struct past_waits {
    struct past_wait list[PAST_WAITS]; /* by their ends, the oldest first */
    size_t count;
};

/* With the waits that it stands for. */
double past_wait_length_ns(const struct past_wait *wait);
/* `to_ns` is 0 for a wait that no round found. */
void past_waits_add(struct past_waits *past, struct past_wait wait);

static inline double past_wait_share(const struct past_wait *wait)
{
    return wait->sum_share > 0 ? wait->sum_share : 1;
}

#endif
