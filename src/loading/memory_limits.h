/* Whether the hooks fit into a running process's limits on memory. It is found from outside, so
 * nothing is left in a process that fails the check. */
#ifndef DPROF_LOADING_MEMORY_LIMITS_H
#define DPROF_LOADING_MEMORY_LIMITS_H

#include <sys/types.h>

#include "base/error.h"

/* `is_loading` says that the library is yet to be loaded. The error starts with the name. */
bool memory_limits_check(pid_t tid, bool is_loading, const char *name, struct error *error);
/* Whether there is room for the arena that malloc may set up when another thread than the first
 * loads the library. */
bool memory_limits_allow_arena(pid_t tid);

#endif
