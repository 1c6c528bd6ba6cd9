/* Samples through perf events, and stops no thread. */
#ifndef DPROF_SAMPLER_PERF_BACKEND_H
#define DPROF_SAMPLER_PERF_BACKEND_H

#include "sampler/backend/backend.h"

extern const struct backend_ops perf_backend;

#endif
