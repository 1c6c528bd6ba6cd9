/* Tells a want of memory from a damaged file, which libelf and libdwarf report alike. It goes by
 * errno, and so by the thread. */
#ifndef DPROF_SYMBOLS_ELF_OUT_OF_MEMORY_H
#define DPROF_SYMBOLS_ELF_OUT_OF_MEMORY_H

#include <errno.h>
#include <stdbool.h>

#define OUT_OF_MEMORY_CAUSE "dprof ran out of memory; raise its `ulimit -v` or -d"

static inline void out_of_memory_reset(void)
{
    errno = 0;
}

/* Whether an allocation has failed since then. */
static inline bool out_of_memory_has_occurred(void)
{
    return errno == ENOMEM;
}

#endif
