/* Estimates the CPU time that a thread spends in the calls in which it waits, if the
 * kernel can't be sampled. That time lies right before and after the waits, and leaves a hole in
 * the samples there. A zeroed structure is empty. */
#ifndef DPROF_SAMPLER_OFFCPU_BLOCKING_CALLS_H
#define DPROF_SAMPLER_OFFCPU_BLOCKING_CALLS_H

#include <stdint.h>

struct sampled_time {
    double run_ns;
    double sampled_ns; /* the weight of the samples that fell into it */
};

struct blocking_calls {
    /* Since the thread last woke: */
    uint64_t run_ns; /* until it was last preempted */
    uint64_t sampled_ns;
    uint64_t early_ns;     /* of that, right after the wake-up */
    uint64_t latest_ns;    /* the weight of the latest other sample */
    uint64_t latest_at_ns; /* how long it had run by then */

    struct sampled_time near; /* to a wait, and not yet in the balance */
    uint64_t wait_count;      /* likewise */
    struct sampled_time far;  /* lately */
    double balance_ns;
};

/* `on_cpu_ns` is the time since the thread last got a CPU. */
void blocking_calls_note_sample(struct blocking_calls *calls, uint64_t on_cpu_ns,
                                uint64_t weight_ns);
void blocking_calls_note_preemption(struct blocking_calls *calls, uint64_t on_cpu_ns);
void blocking_calls_note_wait(struct blocking_calls *calls, uint64_t on_cpu_ns);

struct call_time {
    double all_ns;
    double other_ns; /* the most of that which waits can explain, if none was for a disk */
};

/* The time since the last call, up to a limit. */
struct call_time blocking_calls_take(struct blocking_calls *calls, uint64_t limit_ns);

#endif
