/* Reads a blocked thread. If it woke too soon for its callers to be known, this waits for it to
 * block at the same place again, since a reading that starts with a wait is far likelier to be in
 * time. */
#ifndef DPROF_SAMPLER_OFFCPU_READINGS_H
#define DPROF_SAMPLER_OFFCPU_READINGS_H

#include "sampler/offcpu/state.h"

/* As blocked_stack_read, into the thread's own reading. */
bool readings_take(struct offcpu_state *state, struct thread *thread);

#endif
