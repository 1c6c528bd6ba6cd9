/* What the parts of the off-CPU sampler share. */
#ifndef DPROF_SAMPLER_OFFCPU_STATE_H
#define DPROF_SAMPLER_OFFCPU_STATE_H

#include "sampler/offcpu/brief_waits.h"

/* Rounds come at least once in each tick, so a longer silence means that dprof was held up. */
#define OFFCPU_SILENCE_NS (250 * NS_PER_MS)
#define OFFCPU_TIME_SLICE_NS (500 * NS_PER_US) /* the scheduler gives none that is shorter */

struct offcpu_state {
    struct blocked_reader reader;
    struct brief_waits brief;
    bool samples_waits;
    uint64_t round_ns;    /* when the latest round began */
    uint64_t worked_ns;   /* when a round was last at work */
    uint64_t interval_ns; /* the mean between rounds */
    /* For readings.h, when its watching so far will have been paid for: */
    uint64_t rereads_paid_ns;
    uint64_t watches_paid_ns;
    /* The latest time in which dprof was held up: */
    uint64_t gap_from_ns;
    uint64_t gap_to_ns;

    /* Between it and the source of switch records and wake-ups: */
    uint64_t switch_count;      /* of all threads, by the scheduler's figures */
    double peak_switch_hz;      /* of one thread; the source resets it */
    uint64_t cpu_ns;            /* of all threads */
    bool wants_records;         /* to tell why threads that switch very often wait for a CPU */
    uint64_t mode_change_count; /* how often threads have gained or lost their records */
    uint64_t crowded_ns;        /* when a thread last lost much of a tick to preemptions */
    bool sees_kernel;           /* so switches can be sampled */
    bool can_see_wakers;
    bool sees_wakers;         /* at present */
    uint64_t wakers_since_ns; /* when that last began */
    /* Sets each thread's `latest_switch_ns` from the records that are still unread. */
    void (*look_ahead)(void *context);
    void *context;

    /* For switches.h and finds.h: */
    pid_vec unread_tids;
    bool lacks_sites;     /* in this tick, a round came to a wait too late to tell what it was */
    uint64_t switched_ns; /* when a thread with records last blocked */
    struct other_switches switches; /* of all records so far */
    struct map known_calls; /* from a switch sample's kernel key to its system call and state */
    struct latest_preemption {
        pid_t tid;
        int cpu;
        uint64_t time_ns;
        bool had_slice; /* its thread had run for long enough to use one up */
    } preemption;
};

static inline bool offcpu_is_crowded(const struct offcpu_state *state, uint64_t now_ns)
{
    return state->crowded_ns && now_ns < state->crowded_ns + NS_PER_S;
}

/* Whether no round could have found a wait that ended at that time. */
static inline bool offcpu_was_held_up(const struct offcpu_state *state, uint64_t time_ns)
{
    return time_ns > state->worked_ns + OFFCPU_SILENCE_NS ||
           (time_ns > state->gap_from_ns && time_ns <= state->gap_to_ns);
}

#endif
