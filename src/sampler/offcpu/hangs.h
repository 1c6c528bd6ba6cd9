/* Finds who holds the locks that threads have long waited for, and the cycles that those form. */
#ifndef DPROF_SAMPLER_OFFCPU_HANGS_H
#define DPROF_SAMPLER_OFFCPU_HANGS_H

#include "sampler/offcpu/state.h"

/* For the tick from one time to the other. */
void hangs_report(struct offcpu_state *state, uint64_t from_ns, uint64_t to_ns);

#endif
