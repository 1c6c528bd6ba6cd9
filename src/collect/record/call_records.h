/* Sums traced system calls until the tick closes. Those on descriptors count as I/O too. A zeroed
 * structure is empty. */
#ifndef DPROF_COLLECT_RECORD_CALL_RECORDS_H
#define DPROF_COLLECT_RECORD_CALL_RECORDS_H

#include "sampler/core/sample.h"
#include "store/snapshot/tick_writer.h"

struct call_records {
    VEC(struct call_sums) sums;
    struct map places;  /* from a thread, a stack and an object to 1 + an index */
    struct map buckets; /* from such an index, a metric and a bucket to a count */
    int64_t lost_count;
    int64_t reused_count;
    int64_t reused_io_count;
};

void call_records_free(struct call_records *records);
/* The series has the ids of the call's thread and stack. */
void call_records_add(struct call_records *records, struct catalog *catalog, struct series_def site,
                      const struct traced_call *call);
void call_records_flush(struct call_records *records, struct tick_writer *ticks);

#endif
