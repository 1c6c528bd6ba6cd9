/* A thread's latest I/O calls, for telling what it did while it held a lock. Zeroed, it has none.
 */
#ifndef DPROF_COLLECT_RECENT_CALLS_H
#define DPROF_COLLECT_RECENT_CALLS_H

#include "base/vec.h"

enum {
    RECENT_CALLS_KEPT = 256,
};

struct recent_call {
    uint64_t stamp; /* of its end */
    uint64_t duration;
    uint32_t site;
    uint32_t object;
};

struct recent_calls {
    VEC(struct recent_call) ring;
    size_t added_count;
};

static inline void recent_calls_add(struct recent_calls *calls, struct recent_call call)
{
    if (calls->ring.count < RECENT_CALLS_KEPT)
        vec_push(&calls->ring, call);
    else
        calls->ring.items[calls->added_count % RECENT_CALLS_KEPT] = call;
    calls->added_count++;
}

/* The latest is at 0. Returns NULL past the oldest. */
static inline const struct recent_call *recent_calls_at(const struct recent_calls *calls,
                                                        size_t age)
{
    return age < calls->ring.count
               ? &calls->ring.items[(calls->added_count - 1 - age) % RECENT_CALLS_KEPT]
               : NULL;
}

#endif
