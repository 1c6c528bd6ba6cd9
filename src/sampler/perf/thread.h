/* The perf back end's state of a thread. */
#ifndef DPROF_SAMPLER_PERF_THREAD_H
#define DPROF_SAMPLER_PERF_THREAD_H

#include "sampler/backend/cpu_account.h"

struct perf_thread {
    uint32_t event_set;  /* the newest set of events that has sampled it */
    uint32_t generation; /* of the events that were opened on it directly */
    bool has_tried_dummy;
    int dummy_fd;           /* 0 for none */
    uint64_t touched_ns;    /* when its stack was last read, to fault its pages in */
    uint64_t reconciled_ns; /* when its samples were last compared with its run time, or 0 */

    /* For kernel_time.h: */
    uint64_t returned_ns;     /* when a sample last was of the return from a system call, or 0 */
    uint64_t claim_ns;        /* the kernel time that it stood for */
    uint64_t spare_kernel_ns; /* that is counted, but not delivered yet */

    /* For bursts.h: */
    uint32_t burst_set;    /* that it has, or 0 */
    uint64_t burst_set_ns; /* when that was opened on it; 0 if it was inherited */
    uint32_t sample_count;
    uint32_t burst_sample_count;
    uint64_t recorded_ns; /* by its usual samples */
};

static inline struct perf_thread *perf_thread(const struct thread *thread)
{
    return thread->slots[THREAD_SLOT_BACKEND];
}

#endif
