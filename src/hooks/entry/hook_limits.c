/* The hooks for limits on memory, which the hooks' own is not to count against. */
#include <sys/mman.h>
#include <sys/resource.h>

#include "hooks/bind/next.h"
#include "hooks/core/process.h"
#include "hooks/lifecycle/waking.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/own_memory.h"
#include "hooks/sys/proc_lines.h"

#define MAPS_PATH "/proc/self/maps"

#define LIMIT_HOOK(name, parameters, arguments)                                                    \
    HOOK_ON_SUCCESS(name, parameters, arguments, limit ? waking_check_limit(resource) : (void)0)

/* libc's headers say that the limit of the first two is never NULL. */
LIMIT_HOOK(setrlimit, (__rlimit_resource_t resource, const struct rlimit *volatile limit),
           (resource, limit))
LIMIT_HOOK(setrlimit64, (__rlimit_resource_t resource, const struct rlimit64 *volatile limit),
           (resource, limit))
LIMIT_HOOK(prlimit,
           (pid_t pid, enum __rlimit_resource resource, const struct rlimit *limit,
            struct rlimit *old),
           (pid, resource, limit, old))
LIMIT_HOOK(prlimit64,
           (pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *limit,
            struct rlimit64 *old),
           (pid, resource, limit, old))

struct locking {
    uint64_t program_bytes;
    bool is_applied; /* otherwise they are only counted */
    long flags;      /* for mlock2 */
};

/* As with mlockall, a range that can't be made resident is no failure. The page for old system
 * calls lies above all that a process has. */
static void lock_line(void *context, const char *line)
{
    struct locking *locking = context;
    uint64_t start = hook_setting_take_number(&line, 16);
    const char *rest = line + 1;
    struct address_range range = {(uintptr_t)start, (uintptr_t)hook_setting_take_number(&rest, 16)};

    while (start <= INT64_MAX && range.start < range.end) {
        struct address_range own = own_memory_find(range);

        locking->program_bytes += own.start - range.start;
        if (locking->is_applied && own.start > range.start)
            KERNEL_CALL(SYS_mlock2, (long)range.start, (long)(own.start - range.start),
                        locking->flags);
        if (locking->is_applied && own.end > own.start)
            KERNEL_CALL(SYS_munlock, (long)own.start, (long)(own.end - own.start));
        range.start = own.end;
    }
}

/* Locking on fault is the same request without the paging in, and tells whether the program has the
 * right to exceed its limit. Returns false if the usual call has to give the answer. */
static bool lock_all_but_own(int flags)
{
    struct locking locking = {.flags = flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0};
    uint64_t limit[2] = {0};

    if (!proc_lines_read(MAPS_PATH, lock_line, &locking))
        return false;
    KERNEL_CALL(SYS_prlimit64, 0, RLIMIT_MEMLOCK, 0, (long)limit);

    long result = KERNEL_CALL(SYS_mlockall, flags | MCL_ONFAULT);

    if (result != 0 && (result != -ENOMEM || locking.program_bytes > limit[0]))
        return false;
    if (flags & MCL_FUTURE)
        KERNEL_CALL(SYS_mlockall, flags & ~MCL_CURRENT);
    locking.is_applied = true;
    return proc_lines_read(MAPS_PATH, lock_line, &locking);
}

HOOK int mlockall(int flags)
{
    process_is_awake();

    bool is_done = (flags & MCL_CURRENT) && process.wiped && kernel_allows(SYS_mlockall) &&
                   kernel_allows(SYS_mlock2) && lock_all_but_own(flags);
    int result = is_done ? 0 : NEXT(mlockall)(flags);

    process_count_own_reads(0);
    if (result == 0 && (flags & MCL_FUTURE) && process.wiped)
        own_memory_check_locking();
    return result;
}
