/* Samples of one kind of event, with stacks, in single threads. They aren't inherited, since that
 * would slow the start of every thread. Each thread's period follows its own rate, so that all
 * together stay near a number of samples a second. */
#ifndef DPROF_SAMPLER_PER_THREAD_THREAD_EVENTS_H
#define DPROF_SAMPLER_PER_THREAD_THREAD_EVENTS_H

#include "sampler/perf/source.h"

struct thread_events {
    struct perf_source *source;
    struct perf_stream *stream;
    struct perf_event_attr attributes;
    const char *filter; /* if set, each thread's event also keeps to that thread's own records */
    double sample_hz;
    bool has_random_periods; /* for long loops, in which a few events are of interest */
    bool (*wants)(const struct thread *thread);

    struct map threads; /* from a thread's id to its struct sampled_thread */
    size_t fd_count;
    double opening_credit; /* in descriptors */
    uint64_t reviewed_ns;
    uint64_t covered_ns;
    uint64_t covered_change_count;
    double thread_hz;  /* what each may have */
    double busy_count; /* of threads that had about that many, at the last review */
    int cause;         /* the errno that last prevented an opening, or 0 */
};

/* A sample of any of them. */
struct stack_record {
    pid_t tid;
    const uint64_t *kernel_frames;
    size_t kernel_count;
    const uint8_t *raw; /* a tracepoint's fields */
    size_t raw_bytes;
    const uint64_t *user; /* for perf_ring_decode_user, or NULL */
};

/* Sets `attributes`. */
void thread_events_describe(struct thread_events *events, uint32_t type, uint64_t config);
struct stack_record thread_events_parse(const void *record);

/* Opens events on the threads that it wants, as far as that is cheap, and adjusts their periods. */
void thread_events_run(struct thread_events *events, double cores, uint64_t now_ns);
/* Only adjusts the periods, and at once. */
void thread_events_review(struct thread_events *events, double cores, uint64_t now_ns);
/* Counts a sample, and returns how many events it stands for; 0 if the thread has no event. */
uint32_t thread_events_count(struct thread_events *events, pid_t tid, uint64_t time_ns);
uint32_t thread_events_period(const struct thread_events *events, pid_t tid);
void thread_events_remove(struct thread_events *events, pid_t tid);
/* Closes the events. The threads' rates are kept for the next ones. */
void thread_events_close(struct thread_events *events);
void thread_events_free(struct thread_events *events);

#endif
