/* A thread's latest I/O calls, which tell what it did in a lock. Zeroed, it has none. */
#ifndef DPROF_COLLECT_IO_RECENT_CALLS_H
#define DPROF_COLLECT_IO_RECENT_CALLS_H

#include "base/vec.h"

enum {
    RECENT_CALLS_KEPT = 256,
    RECENT_CALLS_JOINED = 4, /* how far back a call may join others */
};

/* One call, or a run of like ones in quick succession. */
struct recent_call {
    uint64_t timestamp; /* of its end */
    uint64_t start_timestamp;
    uint64_t duration; /* in the calls themselves */
    uint32_t site;
    uint32_t object;
};

struct recent_calls {
    VEC(struct recent_call) ring;
    size_t added_count;
};

/* The latest is at 0. Returns NULL past the oldest. */
static inline struct recent_call *recent_calls_at(const struct recent_calls *calls, size_t age)
{
    return age < calls->ring.count
               ? &calls->ring.items[(calls->added_count - 1 - age) % RECENT_CALLS_KEPT]
               : NULL;
}

/* A call that ends within `gap` cycles of a like one joins it. */
static inline void recent_calls_add(struct recent_calls *calls, struct recent_call call,
                                    uint64_t gap)
{
    struct recent_call *run;

    for (size_t age = 0; age < RECENT_CALLS_JOINED && (run = recent_calls_at(calls, age)); age++) {
        if (run->site == call.site && run->object == call.object &&
            call.timestamp - run->timestamp < gap) {
            run->timestamp = call.timestamp;
            run->duration += call.duration;
            return;
        }
    }
    if (!calls->ring.items || calls->ring.count < RECENT_CALLS_KEPT)
        vec_push(&calls->ring, call);
    else
        calls->ring.items[calls->added_count % RECENT_CALLS_KEPT] = call;
    calls->added_count++;
}

/* How much of its duration lies between two timestamps. A run's is taken to be evenly spread. */
static inline uint64_t recent_call_overlap(const struct recent_call *call, uint64_t start_timestamp,
                                           uint64_t end_timestamp)
{
    uint64_t from = MAX(call->start_timestamp, start_timestamp);
    uint64_t to = MIN(call->timestamp, end_timestamp);

    return from < to ? (uint64_t)((double)MIN(call->duration, INT64_MAX) * (double)(to - from) /
                                  (double)(call->timestamp - call->start_timestamp))
                     : 0;
}

#endif
