/* Reads the rings: samples, and the side-band records that keep the target up to date. */
#ifndef DPROF_SAMPLER_PERF_RECORDS_H
#define DPROF_SAMPLER_PERF_RECORDS_H

#include "sampler/perf/accounting.h"
#include "sampler/perf/source.h"

struct perf_records {
    struct sampler *sampler;
    struct perf_events *events;
    struct perf_bursts *bursts;
    struct perf_accounting *accounting;
    perf_source_vec sources;
    struct perf_merge merge;
    struct module *kernel;  /* NULL if the kernel hides its addresses */
    uint64_t reported_lost; /* of the present events' own count */
    uint64_t early_lost;    /* reported from that count, before the record that says so */

    /* What the records have asked for: */
    bool needs_resync;
    bool needs_longer_stacks;
    bool was_throttled;

    /* Of the record that is being handled: */
    uint64_t time_ns;
    int cpu;
    uint64_t spare[PERF_RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
};

/* Handles the records up to a time, in order. Returns whether a ring of CPU samples was full. */
bool perf_records_drain(struct perf_records *records, uint64_t until_ns);
/* The same for the sources alone, which is in order as long as the other rings hold only samples.
 */
void perf_records_drain_sources(struct perf_records *records, uint64_t until_ns);
/* Reports the lost samples that no PERF_RECORD_LOST has counted yet. */
void perf_records_flush_lost(struct perf_records *records);

#endif
