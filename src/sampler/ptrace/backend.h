/* The ptrace back end. In each round it stops the threads that are running, for as long as it takes
 * to copy their stacks. Blocked threads are left alone. */
#ifndef DPROF_SAMPLER_PTRACE_BACKEND_H
#define DPROF_SAMPLER_PTRACE_BACKEND_H

#include "sampler/backend/backend.h"

extern const struct backend_ops ptrace_backend;

#endif
