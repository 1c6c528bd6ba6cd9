/* Whether sleeping hooks could wake under the seccomp filters that the program has inherited. */
#ifndef DPROF_HOOKS_FILTERS_H
#define DPROF_HOOKS_FILTERS_H

#include <stdint.h>

/* Returns how many there are, if a child has lived through the system calls of a waking under them;
 * otherwise 0. The process must have one thread. */
uint32_t filters_count_harmless(void);

#endif
