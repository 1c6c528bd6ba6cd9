/* Divides the blame for a wait along the threads that handed a lock on, and finds what each of them
 * was waiting for meanwhile. */
#ifndef DPROF_SAMPLER_ESTIMATES_BLAME_H
#define DPROF_SAMPLER_ESTIMATES_BLAME_H

#include "sampler/estimates/past_waits.h"

struct blame_share {
    pid_t tid;
    struct wait_site *site;     /* of the wake-up */
    struct wait_site *waited;   /* of the wait that is blamed */
    struct wait_site *own_wait; /* the waker's, if this is a part of a share without one */
    uint64_t time_ns;
};

struct blame_threads {
    /* Returns false past the thread's oldest wait. */
    bool (*find_wait)(void *context, pid_t tid, size_t age, struct past_wait *found);
    void (*charge)(void *context, const struct blame_share *share);
    void *context;
};

/* The wake-ups get no more than the wait's length times its waker's weight. Returns who got most of
 * that, if it is known. */
struct waker blame_divide(const struct blame_threads *threads, const struct past_wait *wait);

#endif
