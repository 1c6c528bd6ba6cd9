#include "hooks/lifecycle/hook_fork.h"

#include <pthread.h>
#include <unistd.h>

#include "hooks/bind/next.h"
#include "hooks/core/thread.h"
#include "hooks/pool/pool_mapping.h"
#include "hooks/sys/own_memory.h"

/* After a fork in a signal handler, the child may return into the hook that was interrupted. That
 * then needs its state, and a pool of its own to write to; the child goes without hooks. */
static void before_fork(void)
{
    if (thread_is_interrupted())
        own_memory_set_wiping(false);
    else
        RESOURCES_CALL(before_fork);
}

static void in_parent(void)
{
    if (locals.busy_sp)
        own_memory_set_wiping(true);
}

static void in_child(void)
{
    if (locals.busy_sp) {
        process_fall_asleep();
        pool_mapping_close();
        return;
    }
    thread_announce_new();
    RESOURCES_CALL(start_child);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libc's name */
HOOK pid_t _Fork(void)
{
    if (!process_is_awake())
        return NEXT(_Fork)();
    before_fork();

    pid_t pid = NEXT(_Fork)();

    (pid ? in_parent : in_child)();
    return pid;
}

void hook_fork_start(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
