/* The one step of a scan in which the process is stopped: it takes the image and the roots. */
#ifndef DPROF_COLLECT_SCAN_STOP_H
#define DPROF_COLLECT_SCAN_STOP_H

#include "collect/scan/job.h"
#include "sampler/core/state.h"

enum stop_outcome {
    STOP_DONE,
    STOP_NOT_NOW, /* the job's failure says why, in case it never is */
    STOP_FAILED,
};

/* Runs on the collector's thread. `pause_ns` is set if the process was stopped at all. */
enum stop_outcome stop_and_copy(struct job *job, struct sampler *sampler, bool uses_counter,
                                uint64_t *pause_ns);

#endif
