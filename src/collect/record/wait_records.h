/* Takes what the off-CPU sampler says to a recorder: waits, their wakers, and the owners of locks.
 */
#ifndef DPROF_COLLECT_RECORD_WAIT_RECORDS_H
#define DPROF_COLLECT_RECORD_WAIT_RECORDS_H

#include "collect/record/recorder.h"

/* Fills in those members of a sink whose context is a recorder. */
void wait_records_connect(struct sample_sink *sink);
/* For each tick in which waits are sampled. */
void wait_records_declare(struct recorder *recorder, const struct sampler *sampler);

#endif
