#include "hooks/sys/kernel.h"

#include <signal.h>
#include <time.h>

#include "abi/pool.h"
#include "arch/raw_call.h"

enum {
    MAX_NAPS = 200,
    NAP_NS = 1000000,
    SPINS_PER_NAP = 1000000,
    NO_SUCH_HOW = -1,
};

static pool_u64 forbidden; /* a bit for each of `own_calls` */
static bool has_suspicion;
static uint32_t pause_count;
/* A jump out of a signal handler or a fork can leave it too high, so no wait for it is long. */
static uint32_t caller_count;
static __thread bool is_insisting;

static bool is_allowed(long number, const long arguments[OWN_CALL_ARGUMENTS])
{
    if (!kernel_is_confined())
        return true;

    size_t index = own_calls_find(number, arguments);

    return index < own_call_count && !(SHARED_LOAD(forbidden) >> index & 1) &&
           (own_calls[index].is_basic || !SHARED_LOAD(has_suspicion));
}

/* The caller counts itself and then looks for a pause, and kernel_pause does the reverse. */
static bool enter(void)
{
    __atomic_fetch_add(&caller_count, 1, __ATOMIC_SEQ_CST);
    return !__atomic_load_n(&pause_count, __ATOMIC_SEQ_CST);
}

static void leave(void)
{
    __atomic_fetch_sub(&caller_count, 1, __ATOMIC_RELEASE);
}

long kernel_call(long number, const long arguments[OWN_CALL_ARGUMENTS])
{
    bool may_call = enter() && is_allowed(number, arguments);
    long result = may_call || is_insisting ? raw_call(number, arguments) : -EPERM;

    leave();
    return result;
}

bool kernel_allows(long number)
{
    return is_allowed(number, (const long[OWN_CALL_ARGUMENTS]){0});
}

void kernel_nap(long length_ns)
{
    KERNEL_CALL(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, (long)&(struct timespec){0, length_ns});
}

/* The kernel reads a new signal mask before it looks at what is to be done with it. */
bool kernel_can_read(const void *bytes, size_t size_bytes)
{
    uintptr_t page = (uintptr_t)bytes & -(uintptr_t)ARCH_MIN_PAGE_BYTES;

    for (; page && page < (uintptr_t)bytes + size_bytes; page += ARCH_MIN_PAGE_BYTES)
        if (KERNEL_CALL(SYS_rt_sigprocmask, NO_SUCH_HOW, (long)page, 0, sizeof(uint64_t)) !=
            -EINVAL)
            return false;
    return page > (uintptr_t)bytes;
}

bool kernel_is_confined(void)
{
    return SHARED_LOAD(forbidden) || SHARED_LOAD(has_suspicion);
}

void kernel_forbid(uint64_t calls)
{
    __atomic_fetch_or(&forbidden, calls, __ATOMIC_SEQ_CST);
}

void kernel_suspect(bool is_suspected)
{
    SHARED_STORE(has_suspicion, is_suspected);
}

void kernel_pause(bool waits)
{
    const long nap[OWN_CALL_ARGUMENTS] = {CLOCK_MONOTONIC, 0, (long)&(struct timespec){0, NAP_NS}};
    bool is_alone = __atomic_add_fetch(&pause_count, 1, __ATOMIC_SEQ_CST) == 1;

    for (int i = 0; waits && i < MAX_NAPS && __atomic_load_n(&caller_count, __ATOMIC_SEQ_CST);
         i++) {
        if (is_alone && is_allowed(SYS_clock_nanosleep, nap))
            raw_call(SYS_clock_nanosleep, nap);
        else
            for (int j = 0; j < SPINS_PER_NAP && SHARED_LOAD(caller_count); j++)
                continue;
    }
}

void kernel_resume(void)
{
    __atomic_fetch_sub(&pause_count, 1, __ATOMIC_SEQ_CST);
}

bool kernel_begin_work(bool insists)
{
    if (!enter() || SHARED_LOAD(forbidden)) {
        leave();
        return false;
    }
    is_insisting = insists;
    return true;
}

void kernel_end_work(void)
{
    is_insisting = false;
    leave();
}
