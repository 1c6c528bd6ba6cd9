/* The scan of one process, and the steps of it that run on a thread of their own. */
#ifndef DPROF_COLLECT_SCAN_JOB_H
#define DPROF_COLLECT_SCAN_JOB_H

#include "base/clock.h"
#include "base/error.h"
#include "heap/scan/image_copy.h"
#include "heap/scan/mark.h"

/* The longest that a process is stopped. One that is about to exit serves nobody. */
#define JOB_PAUSE_NS NS_PER_S
#define JOB_EXIT_PAUSE_NS (30 * NS_PER_S)

struct job {
    pid_t pid;
    pid_t tid;            /* a live thread */
    pid_t exiting_tid;    /* the thread that waits at the process's exit, or 0 */
    bool has_all_records; /* the hooks record every block */
    atomic_bool is_dropped;

    struct image image;
    size_t most_bytes;
    u32_vec epoll_descriptors;
    struct roots roots;
    uint64_t timestamp; /* of the pause, by the hooks' clock */
    address_span_vec
        recorded; /* the blocks from before then, for an allocator other than glibc's */

    struct pieces pieces;
    bool has_chunks;
    bool is_partial; /* some of glibc's heaps made no sense */
    struct mark_totals totals;
    struct error failure; /* a clause; empty unless it has failed */
};

void job_free(struct job *job);
/* Takes an image, which must be done by the deadline. Returns whether it has. */
bool job_copy(struct job *job, uint64_t deadline_ns);
/* Copies once while the process runs. That finds out whether a pause would be too long, brings in
 * what is swapped out, and leaves dprof's own memory ready. */
void job_rehearse(struct job *job);
void job_mark(struct job *job);

static inline uint64_t job_pause_limit_ns(const struct job *job)
{
    return job->exiting_tid ? JOB_EXIT_PAUSE_NS : JOB_PAUSE_NS;
}

#endif
