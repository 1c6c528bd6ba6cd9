/* The latest wakers of a site's waits of each length. A wait whose wake-up wasn't seen gets the
 * waker of one that was about as long, since those who end many waits needn't cause much waiting.
 * What that thread has just been waiting for itself counts for more, since it shows the code that
 * the thread is in. */
#ifndef DPROF_SAMPLER_ESTIMATES_SAMPLED_WAKERS_H
#define DPROF_SAMPLER_ESTIMATES_SAMPLED_WAKERS_H

#include "sampler/estimates/past_waits.h"

/* About the wait that has just ended. */
struct waker_clues {
    uint64_t length_ns;
    /* The thread's last own wait within it, or NULL. */
    const struct wait_site *(*find_own_wait)(const void *context, pid_t tid);
    /* Whether some of the thread's wake-ups fall between the samples at present. */
    bool (*is_missable)(const void *context, pid_t tid);
    const void *context;
};

/* `period` is how many wake-ups the sample stands for. */
void sampled_wakers_add(struct wait_site *site, struct waker waker, struct waker_clues clues,
                        uint32_t period);
/* For a wait at a time when no wake-up is seen. Its site is NULL if there is none. */
struct waker sampled_wakers_guess(const struct wait_site *site, struct waker_clues clues);
/* For a wait whose wake-up fell between samples. So it leaves out the wakers of which every
 * wake-up is sampled at present, and gives none after a long silence. */
struct waker sampled_wakers_take_missed(struct wait_site *site, struct waker_clues clues);

/* Polls tell no lengths, and the wake-up that follows one may be of any later wait. So the waker of
 * a wait that was found is the one whose stack is nearest to where its thread was waiting then. */
void sampled_wakers_add_polled(struct wait_site *site, struct waker waker);
struct wait_site *sampled_wakers_match(const struct wait_site *site, struct waker waker,
                                       const struct wait_site *own_wait);

#endif
