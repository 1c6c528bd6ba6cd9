/* Further perf events beside the back end's own. A source has streams, which are rings of its own,
 * so that its records can't crowd out CPU samples. All rings are read together, in order. */
#ifndef DPROF_SAMPLER_PERF_SOURCE_H
#define DPROF_SAMPLER_PERF_SOURCE_H

#include "sampler/core/state.h"
#include "sampler/perf/events.h"
#include "sampler/perf/merge.h"

enum {
    PERF_SOURCE_STREAMS = 2,
};

struct perf_stream {
    VEC(struct perf_ring) rings; /* for the CPUs of the back end's, in the same order */
    struct perf_reader reader;
};

struct perf_source {
    const struct perf_source_ops *ops;
    struct sampler *sampler;
    struct perf_events *events;
    struct perf_stream streams[PERF_SOURCE_STREAMS];
};

typedef VEC(struct perf_source *) perf_source_vec;

struct perf_source_ops {
    /* Opens or changes its events, when the records up to that time have been handled. It isn't
     * called during a pause. Returns when it is due at the latest, or UINT64_MAX. */
    uint64_t (*run)(struct perf_source *source, uint64_t drained_ns);
    /* Closes its events: for a pause, a new CPU, or the end. */
    void (*stop)(struct perf_source *source, uint64_t drained_ns);
    /* The parent may be NULL. */
    void (*thread_started)(struct perf_source *source, const struct thread *parent,
                           struct thread *thread, uint64_t time_ns);
    /* The thread is being removed, or the kernel has taken its events away. */
    void (*thread_gone)(struct perf_source *source, struct thread *thread, bool has_ended);
    /* A tick ends. May be NULL. */
    void (*flush)(struct perf_source *source, uint64_t end_ns, bool is_final);
    /* Frees all but the streams and the source itself. */
    void (*clear)(struct perf_source *source);
};

/* For an event that is on, isn't inherited, and whose records have the ids and the time. */
struct perf_event_attr perf_source_describe(const struct perf_source *source, uint32_t type,
                                            uint64_t config);
/* Maps the rings that the stream lacks, each of that size or as much of it as is allowed. */
bool perf_source_map(struct perf_source *source, struct perf_stream *stream, size_t size_bytes,
                     size_t least_bytes);
/* Adds an event for each ring to `fds`, or none. Returns 0, or an errno. The filter may be NULL. */
int perf_source_open(struct perf_source *source, const struct perf_stream *stream,
                     struct perf_event_attr attributes, pid_t tid, const char *filter,
                     event_fds *fds);
void perf_source_close(struct perf_source *source, event_fds *fds);
/* Drops the unread records. */
void perf_stream_discard(struct perf_stream *stream);
void perf_source_destroy(struct perf_source *source);

#endif
