/* Records page faults, and keeps the samples of the open tick for finding who made pages resident.
 */
#ifndef DPROF_COLLECT_RECORD_FAULT_RECORDS_H
#define DPROF_COLLECT_RECORD_FAULT_RECORDS_H

#include "sampler/core/sample.h"

struct sampled_fault {
    uint64_t address;
    uint32_t site; /* in the persistent catalog */
    uint32_t period;
    pid_t pid;
};

typedef VEC(struct sampled_fault) sampled_fault_vec;

/* For a sink whose context is a recorder. */
void fault_records_add(void *context, const struct sample *sample, uint64_t address,
                       uint64_t count);

#endif
