/* Takes what a sampler says about wait sites to a recorder: waits, their wakers, the owners of
 * locks, and system calls. */
#ifndef DPROF_COLLECT_RECORD_WAIT_RECORDS_H
#define DPROF_COLLECT_RECORD_WAIT_RECORDS_H

#include "collect/record/recorder.h"

/* Fills in those members of a sink whose context is a recorder. */
void wait_records_connect(struct sample_sink *sink);
/* Writes what is still due to the open tick. */
void wait_records_close_tick(struct recorder *recorder, const struct sampler *sampler);

#endif
