#include "store/thread_state.h"

#include <string.h>

static const char *const names[STATE_COUNT] = {
    [STATE_UNKNOWN] = "unknown",     [STATE_RUNNING] = "running", [STATE_RUNNABLE] = "runnable",
    [STATE_SLEEPING] = "sleeping",   [STATE_DISK] = "disk",       [STATE_IO_WAIT] = "io-wait",
    [STATE_LOCK_WAIT] = "lock-wait", [STATE_STOPPED] = "stopped",
};

const char *thread_state_name(enum thread_state state)
{
    return names[state];
}

enum thread_state thread_state_find(const char *name)
{
    for (enum thread_state state = 0; state < STATE_COUNT; state++)
        if (!strcmp(names[state], name))
            return state;
    return STATE_UNKNOWN;
}
