/* What a thread keeps about I/O for itself. */
#ifndef DPROF_HOOKS_IO_IO_STATE_H
#define DPROF_HOOKS_IO_IO_STATE_H

#include "hooks/core/budget.h"
#include "hooks/core/thread.h"

struct cached_stack {
    uint32_t key;       /* of the calls that are alike */
    uint32_t countdown; /* how many more may reuse it */
};

struct stack_cache {
    struct cached_stack items[1 << HOOK_IO_CACHE_BITS];
};

struct io_state {
    struct budget budget;
    uint32_t gap;      /* how many calls reuse a cached stack, at most; 0 until any has had to */
    uint32_t sent_key; /* of the last address that was sent to */
};

#define IO_STATE(thread) THREAD_ROOM((thread)->states.io, struct io_state)
#define IO_STACK_CACHE(thread) THREAD_ROOM((thread)->tables.io, struct stack_cache)

#endif
