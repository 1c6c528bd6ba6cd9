/* The waits of threads that end too soon for rounds to find most of them. The few that are found
 * stand for the rest, whose time belongs to no one thread. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_OFFCPU_BRIEF_WAITS_H
#define DPROF_SAMPLER_OFFCPU_BRIEF_WAITS_H

#include "sampler/offcpu/thread.h"

#define BRIEF_LIFE_NS (100 * NS_PER_MS)

struct brief_waits {
    struct wait_shares shares;

    /* Of threads without switch records: */
    int64_t life_ns;   /* after their last polls, and still to be divided */
    int64_t cpu_ns;    /* of that */
    double blocked_ns; /* how polls have lately found them */
    double ready_ns;
};

/* Takes over what an ended thread with switch records can't account for itself. */
void brief_waits_take_exact(struct brief_waits *brief, struct offcpu_thread *own);
/* The same for a polled one. `end_ns` is 0 if only the threads that rounds come across are known.
 */
void brief_waits_take_polled(struct brief_waits *brief, const struct offcpu_thread *own,
                             uint64_t end_ns);
void brief_waits_settle(struct brief_waits *brief, struct blocked_reader *reader);

#endif
