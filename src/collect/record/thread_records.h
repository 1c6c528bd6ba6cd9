/* Takes what a sampler says of threads to a recorder: their samples, switches, names,
 * priorities and ends. */
#ifndef DPROF_COLLECT_RECORD_THREAD_RECORDS_H
#define DPROF_COLLECT_RECORD_THREAD_RECORDS_H

#include "collect/record/recorder.h"

struct sample_sink thread_records_sink(struct recorder *recorder);
/* Makes a thread appear in the open tick, with its priority. */
void thread_records_list(struct recorder *recorder, struct thread *thread);

#endif
