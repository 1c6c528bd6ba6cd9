/* The hooks for threads, which are held from their creation until they are joined or detached. */
#ifndef DPROF_HOOKS_LIFECYCLE_HOOK_THREADS_H
#define DPROF_HOOKS_LIFECYCLE_HOOK_THREADS_H

#include <stdbool.h>

bool hook_threads_start(void);

#endif
