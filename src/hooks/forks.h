/* What the hooks do around a fork: the child registers at once, before it can confine itself, and
 * inherits the names of its descriptors. */
#ifndef DPROF_HOOKS_FORKS_H
#define DPROF_HOOKS_FORKS_H

#include <stddef.h>

void forks_start(void);
/* Private pages that read as zeroes in a forked child, however it was forked. NULL on failure. */
void *forks_map_wiped(size_t size_bytes);

#endif
