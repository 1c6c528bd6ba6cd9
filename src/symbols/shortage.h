/* Tells a want of memory from a damaged file, which libelf and libdwarf report alike. It goes by
 * errno, and so by the thread. */
#ifndef DPROF_SYMBOLS_SHORTAGE_H
#define DPROF_SYMBOLS_SHORTAGE_H

#include <errno.h>
#include <stdbool.h>

#define SHORTAGE_CAUSE "dprof ran out of memory; raise its `ulimit -v` or -d"

static inline void shortage_watch(void)
{
    errno = 0;
}

/* Whether an allocation has failed since then. */
static inline bool shortage_has_occurred(void)
{
    return errno == ENOMEM;
}

#endif
