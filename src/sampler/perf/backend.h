/* What the perf back end offers beyond struct backend_ops. */
#ifndef DPROF_SAMPLER_PERF_BACKEND_H
#define DPROF_SAMPLER_PERF_BACKEND_H

#include "sampler/perf/source.h"

/* Returns a zeroed structure of that size, which starts with the source. The back end owns it. */
void *perf_backend_add_source(struct sampler *sampler, const struct perf_source_ops *ops,
                              size_t size_bytes);

#endif
