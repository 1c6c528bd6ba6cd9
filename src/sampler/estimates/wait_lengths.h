/* The sites at which a thread's waits of each length have lately been seen. A wait that wasn't seen
 * is taken to be like those of its own length, since sampling misses brief waits more often than
 * any formula can allow for. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_ESTIMATES_WAIT_LENGTHS_H
#define DPROF_SAMPLER_ESTIMATES_WAIT_LENGTHS_H

#include "base/clock.h"
#include "sampler/blocked/wait_sites.h"

#define WAIT_LENGTHS_BRIEF_NS (100 * NS_PER_US) /* rounds hardly find a briefer wait */

struct wait_lengths {
    VEC(struct length_row *) rows; /* none until a wait has been added */
    uint64_t doubtful_ns; /* of the guesses for which no wait was quite alike; its user resets it */
    uint64_t random;
};

struct timed_wait {
    uint64_t run_ns;         /* since the one before */
    uint64_t earlier_run_ns; /* that ended in that one */
    uint64_t length_ns;
    uint64_t end_ns;
    /* The last other thread to get or lose a CPU meanwhile, or 0. For a preemption, 1 if it was a
     * handover. */
    pid_t partner;
    uint64_t earlier_stack; /* the hash of that of the wait before it, seen or guessed; or 0 */
};

/* The wait stands for `count` that weren't seen. */
void wait_lengths_add(struct wait_lengths *lengths, struct wait_site *site, struct timed_wait wait,
                      double count);
/* Draws a site. NULL if no wait of about that length has been seen. */
struct wait_site *wait_lengths_guess(struct wait_lengths *lengths, struct timed_wait wait);
/* No further wait gets that site. */
void wait_lengths_forget(struct wait_lengths *lengths, const struct wait_site *site);
void wait_lengths_mark(const struct wait_lengths *lengths);
void wait_lengths_free(struct wait_lengths *lengths);

#endif
