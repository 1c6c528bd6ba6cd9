#include "loading/memory_limits.h"

#include <linux/capability.h>

#include "loading/hook_library.h"
#include "preflight/memory_share.h"
#include "procfs/maps.h"
#include "procfs/task.h"

#define ARENA_BYTES (UINT64_C(128) << 20) /* as it is first reserved */

/* mlockall locks all but the kernel's own few pages. The totals alone can hide that: during an
 * munmap, the locked one falls long before the other. */
static bool locks_all(pid_t tid, const struct task_status *status)
{
    return status->locked_bytes > status->mapped_bytes / 2 ||
           (status->locked_bytes && procfs_is_first_mapping_locked(tid));
}

static uint64_t find_locking_share(pid_t tid, const struct task_status *status)
{
    bool is_bound = !(status->capabilities >> CAP_IPC_LOCK & 1) && locks_all(tid, status);

    return is_bound ? procfs_read_limit(tid, "locked memory") / MEMORY_SHARE_DIVISOR : UINT64_MAX;
}

static uint64_t find_share(pid_t tid)
{
    return memory_share_of(procfs_read_limit(tid, "address space"),
                           procfs_read_limit(tid, "data size"));
}

bool memory_limits_check(pid_t tid, bool is_loading, const char *name, struct error *error)
{
    struct task_status status = {0};

    procfs_read_status(tid, &status);
    if (find_share(tid) < MEMORY_SHARE_LEAST_BYTES)
        return hook_library_explain(PROGRAM_LIMITED, name, error);
    if (!is_loading)
        return true;
    if (status.mapped_bytes + 2 * (uint64_t)MEMORY_SHARE_LEAST_BYTES >
        procfs_read_limit(tid, "address space"))
        return error_set(error, "%s is too close to its `ulimit -v` to spare memory for the hooks",
                         name);
    return find_locking_share(tid, &status) >= MEMORY_SHARE_LOADING_BYTES ||
           error_set(error,
                     "%s locks all its memory, and loading the hooks would take over 2%% of its "
                     "`ulimit -l`; " HOOK_PRELOAD_ADVICE,
                     name);
}

bool memory_limits_allow_arena(pid_t tid)
{
    struct task_status status = {0};

    procfs_read_status(tid, &status);
    return MIN(procfs_read_limit(tid, "address space") / MEMORY_SHARE_DIVISOR,
               find_locking_share(tid, &status)) >= ARENA_BYTES;
}
