/* Records page faults, and keeps the samples of the open tick for finding who made pages resident.
 */
#ifndef DPROF_COLLECT_RECORD_FAULT_RECORDS_H
#define DPROF_COLLECT_RECORD_FAULT_RECORDS_H

#include "sampler/core/sample.h"

/* For a sink whose context is a recorder. */
void fault_records_add(void *context, const struct sample *sample, uint64_t address,
                       uint64_t count);

#endif
