/* Why perf events can't be had, in one sentence with the remedy. Both return false. */
#ifndef DPROF_SAMPLER_PERF_ERRORS_H
#define DPROF_SAMPLER_PERF_ERRORS_H

#include <sys/types.h>

#include "base/error.h"

/* For an errno of perf_event_open. A `pid` of 0 means that it failed even on dprof itself. */
bool perf_explain_error(int cause, pid_t pid, struct error *error);
bool perf_explain_locked_memory(struct error *error);

#endif
