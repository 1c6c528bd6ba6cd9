/* Corrects what a thread's polls find by what its windows of switch records have measured.
 *
 * A poll can't find a wait in its last microseconds, when the thread has been woken. And with few
 * cores, a round itself holds up the threads that end brief waits, or gets its turn during long
 * ones. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_ESTIMATES_POLL_BIAS_H
#define DPROF_SAMPLER_ESTIMATES_POLL_BIAS_H

#include "sampler/core/wait_site.h"

/* All amounts fade. */
struct poll_bias {
    VEC(struct polled_stack {
        uint64_t hash;      /* 0 for the waits whose stack is unknown */
        bool is_long;       /* polls find each of its waits */
        double measured_ns; /* by records, as is the next */
        double measured_count;
        double found_ns; /* what the polls that found it stand for */
        double given_ns; /* their corrected weights */
    })
    stacks;
    double blocked_ns; /* by the scheduler, apart from waits that were found twice */
    double wait_count; /* likewise */
};

struct poll_weight {
    double time_ns;
    double wait_count;
    double unseen_ns; /* in waits that are too brief for any stack that was found */
    bool is_own_time; /* polls find such waits without bias, so they get none of what is missed */
    bool is_mixed;    /* the thread has brief waits and several stacks, and so needs windows */
};

/* The site is NULL if it is unknown. */
void poll_bias_note_timed(struct poll_bias *bias, struct wait_site *site, uint64_t length_ns);
/* For a polled wait. */
void poll_bias_note_end(struct wait_site *site, bool was_found_twice);
void poll_bias_note_polled(struct poll_bias *bias, int64_t blocked_ns, uint64_t wait_count);
/* What a find at that site stands for, which without bias would be `part_ns`. */
struct poll_weight poll_bias_weigh(struct poll_bias *bias, const struct wait_site *site,
                                   uint64_t part_ns);
void poll_bias_fade(struct poll_bias *bias, int64_t elapsed_ns);
void poll_bias_free(struct poll_bias *bias);

#endif
