/* Samples page faults, with their addresses and stacks. An event costs a thread something at every
 * context switch, so a thread has one only while it has faults. */
#ifndef DPROF_SAMPLER_FAULTS_FAULT_SAMPLES_H
#define DPROF_SAMPLER_FAULTS_FAULT_SAMPLES_H

#include "sampler/core/state.h"

/* Of its state of each thread, in THREAD_SLOT_FAULTS. */
size_t fault_samples_thread_bytes(void);
/* For the perf back end, which then owns what this starts. */
void fault_samples_start(struct sampler *sampler);

#endif
