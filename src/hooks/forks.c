#include "hooks/forks.h"

#include <pthread.h>

#include "hooks/connect.h"
#include "hooks/kernel.h"
#include "hooks/next.h"
#include "hooks/thread.h"

enum {
    MAX_REGIONS = 4096,
};

struct region {
    void *memory;
    size_t size_bytes;
};

static struct region regions[MAX_REGIONS];
static uint32_t region_count;
static __thread uint32_t fork_serial __attribute__((tls_model("initial-exec")));

void *forks_map_wiped(size_t size_bytes)
{
    void *memory = kernel_map_sparse(size_bytes);

    if (memory && KERNEL_CALL(SYS_madvise, memory, size_bytes, MADV_WIPEONFORK) != 0) {
        KERNEL_CALL(SYS_munmap, memory, size_bytes);
        return NULL;
    }

    uint32_t index = __atomic_fetch_add(&region_count, 1, __ATOMIC_RELAXED);

    if (index < MAX_REGIONS)
        regions[index] = (struct region){memory, size_bytes};
    return memory;
}

static void advise_all(int advice)
{
    for (uint32_t i = 0; i < SHARED_LOAD(region_count) && i < MAX_REGIONS; i++)
        if (regions[i].memory)
            KERNEL_CALL(SYS_madvise, regions[i].memory, regions[i].size_bytes, advice);
}

/* After a fork in a signal handler, the child may return into the hook that was interrupted. That
 * then needs its state, and a pool of its own to write to; the child goes without hooks. */
static void before_fork(void)
{
    if (thread_is_interrupted()) {
        advise_all(MADV_KEEPONFORK);
    } else if (process_wants(HOOK_WANTS_IO)) {
        fork_serial = __atomic_add_fetch(&process.header->serial, 1, __ATOMIC_RELAXED);
        thread_note((struct hook_record){.type = HOOK_FORK, .amount = fork_serial});
    }
}

static void in_parent(void)
{
    if (locals.busy_sp)
        advise_all(MADV_WIPEONFORK);
}

static void in_child(void)
{
    if (locals.busy_sp) {
        process_fall_asleep();
        connect_leave();
    } else if (process_wants(HOOK_WANTS_IO)) {
        thread_note((struct hook_record){.type = HOOK_FORKED, .amount = fork_serial});
    } else {
        thread_announce();
    }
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

void forks_start(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}
