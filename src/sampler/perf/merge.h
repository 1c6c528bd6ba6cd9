/* Reads several rings as one, in the order of time. */
#ifndef DPROF_SAMPLER_PERF_MERGE_H
#define DPROF_SAMPLER_PERF_MERGE_H

#include "base/vec.h"
#include "sampler/perf/ring.h"

/* The samples of every kind of ring start with the ids and then the time. */
struct perf_reader {
    void (*handle)(void *context, const void *record, uint64_t time_ns, int cpu);
    /* If set, it is called after the last record that a full ring had room for. */
    void (*note_overflow)(void *context, uint64_t time_ns);
    void *context;
    size_t time_from_end; /* in bytes, for records other than samples */
    size_t largest_bytes; /* of a record */
};

struct perf_merge {
    VEC(struct merged_ring) heap;
    uint64_t spare[PERF_RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
};

/* Takes what the ring has now into the next run. Returns whether it is full. */
bool perf_merge_add(struct perf_merge *merge, struct perf_ring *ring,
                    const struct perf_reader *reader);
/* Handles the records before that time, and forgets the rings. */
void perf_merge_run(struct perf_merge *merge, uint64_t until_ns);

#endif
