/* The latest wakers of a site's waits of each length. A wait whose wake-up wasn't seen gets the
 * waker of one that was about as long, since those who end many waits needn't cause much waiting.
 */
#ifndef DPROF_SAMPLER_ESTIMATES_SAMPLED_WAKERS_H
#define DPROF_SAMPLER_ESTIMATES_SAMPLED_WAKERS_H

#include "sampler/estimates/past_waits.h"

struct waker_test {
    bool (*holds)(const void *context, pid_t tid);
    const void *context;
};

/* `period` is how many wake-ups the sample stands for. */
void sampled_wakers_add(struct wait_site *site, struct waker waker, uint64_t length_ns,
                        uint32_t period);
/* For a wait at a time when no wake-up is seen. Its site is NULL if there is none. */
struct waker sampled_wakers_guess(const struct wait_site *site, uint64_t length_ns);
/* For a wait whose wake-up fell between samples. So it leaves out the wakers of which every
 * wake-up is sampled at present, and gives none after a long silence. */
struct waker sampled_wakers_take_missed(struct wait_site *site, uint64_t length_ns,
                                        struct waker_test is_missable);

#endif
