/* Finds the processes that use io_uring, and merges what its tracepoints say with the hooks'
 * records, so that each descriptor has the name that it had then. */
#ifndef DPROF_COLLECT_IO_URING_EVENTS_H
#define DPROF_COLLECT_IO_URING_EVENTS_H

#include "collect/io/io_calls.h"

/* One moment, by the tracepoints' clock and by the hooks'. */
struct moment {
    uint64_t ns;
    uint64_t timestamp;
};

/* The caller sets the first member, and zeroes the rest. */
struct uring_events {
    struct io_calls *io;
    struct uring_trace *trace; /* NULL until a process uses io_uring */
    VEC(struct traced_step) steps;
    size_t next;         /* the first that is still to be applied */
    size_t sorted_count; /* those that were there at the last reading */
    struct moment read;  /* of that */
    struct map sites;    /* by tid, that of the thread's latest stack */
    struct map stacked;  /* by tid, a request whose stack has come before it */
};

/* Applies the thread's HOOK_RINGS. */
void uring_events_answer(struct uring_events *rings, struct feed_thread *thread);
/* Once a tick: now and then it looks for a ring that no hook has seen. */
void uring_events_search(struct uring_events *rings, struct feed_process *process);
/* Reads what the tracepoints have said, and applies that up to a timestamp. */
void uring_events_read(struct uring_events *rings);
void uring_events_apply(struct uring_events *rings, uint64_t last_timestamp);
void uring_events_copy_ids(struct uring_events *rings, struct catalog_copy *copy);
void uring_events_free(struct uring_events *rings);

#endif
