/* The latest waits of a thread whose sites were seen. A wait that wasn't gets the site of one that
 * is like it, since sampling misses brief waits more often than any formula can allow for. A zeroed
 * structure is empty. */
#ifndef DPROF_SAMPLER_ESTIMATES_SEEN_WAITS_H
#define DPROF_SAMPLER_ESTIMATES_SEEN_WAITS_H

#include "base/clock.h"
#include "sampler/blocked/wait_sites.h"

#define SEEN_WAITS_BRIEF_NS (100 * NS_PER_US) /* rounds hardly find a briefer wait */

struct seen_waits {
    VEC(struct length_class *) classes; /* NULL where no wait of that length has been added */
    uint32_t count;                     /* of all that were added */
    uint64_t doubtful_ns; /* of the guesses for which no wait was quite alike; its user resets it */
    uint64_t random;
};

/* What switch records tell of a wait. */
struct timed_wait {
    uint64_t run_ns; /* since the one before */
    uint64_t length_ns;
    uint64_t end_ns;

    struct earlier_wait {
        uint64_t run_ns;
        uint64_t length_ns;
        uint64_t stack; /* a hash, seen or guessed; or 0 */
    } earlier;

    /* How other threads got and lost CPUs meanwhile: */
    struct other_switches {
        uint64_t count;
        uint64_t latest_ns;
        pid_t latest_tid;
        bool is_latest_in;
    } others;
};

void seen_waits_add(struct seen_waits *seen, struct wait_site *site, const struct timed_wait *wait);
/* Draws a site. NULL if no wait of about that length has been seen. */
struct wait_site *seen_waits_guess(struct seen_waits *seen, const struct timed_wait *wait);
/* No further wait gets that site. */
void seen_waits_forget(struct seen_waits *seen, const struct wait_site *site);
void seen_waits_mark(const struct seen_waits *seen);
void seen_waits_free(struct seen_waits *seen);

#endif
