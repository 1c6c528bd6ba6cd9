/* The off-CPU sampler's state of a thread. */
#ifndef DPROF_SAMPLER_OFFCPU_THREAD_H
#define DPROF_SAMPLER_OFFCPU_THREAD_H

#include "sampler/core/state.h"

enum {
    STABLE_STACKS = 4,
};

struct offcpu_thread {
    struct run_time time;
    uint64_t polled_ns;         /* when `time` was read; 0 before the first poll */
    uint64_t state_changed_ns;  /* when it was last seen to block or wake */
    uint64_t ran_ns;            /* when it was last seen to have run */
    uint64_t ptrace_timeslices; /* that ptrace stops caused, and that are not to be counted */
    uint32_t state_change_count;
    bool is_lingering; /* it is kept among the active threads, since there is room */

    /* For wait_accounting.h: */
    bool is_blocked;
    bool is_provisional;         /* what it waits on may get a better name */
    bool has_old_maps;           /* as in struct blocked_reader */
    uint64_t recorded_until_ns;  /* of the wait that it is in */
    int64_t unrecorded_ns;       /* blocked, by the scheduler's figures, and not yet recorded */
    uint64_t voluntary_switches; /* as in struct task_status, when that was last too much */
    uint64_t runnable_ns;        /* waiting for a CPU, and not yet recorded */
    uint64_t sampled_ns;         /* when a CPU sample last came */
    uint64_t unsampled_ns;       /* run time since then */

    /* For blocked_stack.h: */
    uint32_t stack_bytes;
    uint64_t stable_stacks[STABLE_STACKS]; /* hashes of stacks that stood still while being read */
};

static inline struct offcpu_thread *offcpu_thread(const struct thread *thread)
{
    return thread->slots[THREAD_SLOT_OFFCPU];
}

#endif
