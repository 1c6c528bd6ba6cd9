/* The heap: blocks and mappings. */
#include <string.h>

#include "hooks/bind/allocator.h"
#include "hooks/bind/next.h"
#include "hooks/bind/redirect.h"
#include "hooks/heap/heap.h"
#include "hooks/heap/heap_detours.h"

/* A thread's allocations that are recorded whatever they cost. */
enum {
    EARLY_ALLOWANCE = 50000,
    LATE_ALLOWANCE = 2000,
};

void *rallocx(void *old, size_t size_bytes, int flags);

static void *rallocx_hook(void *old, size_t size_bytes, int flags)
{
    struct heap_move move = heap_begin_move(old);
    void *block = NEXT(rallocx)(old, size_bytes, flags);

    heap_end_move(move, !block);
    return block;
}

/* A program may probe for jemalloc's function, so it is bound only where it exists. */
static void bind_unexported(void)
{
    redirect_bind("rallocx", NULL, (uintptr_t)rallocx_hook);
}

static uint32_t slot_flags(void)
{
    return (control.sees_heap ? SLOT_SEES_HEAP : 0) |
           (control.is_redirected && !heap_detours_see_releases() ? SLOT_MISSES_RELEASES : 0);
}

static void leave_thread(void)
{
    heap_direct.strata = HEAP_STRATA(&thread_unregistered);
}

static void start_thread(struct thread *thread, bool is_reused, bool is_early)
{
    if (is_reused && !HEAP_SAMPLING(thread)->allowance)
        memset(HEAP_STRATA(thread), 0, sizeof(struct strata));
    sampling_init(HEAP_SAMPLING(thread), is_early ? EARLY_ALLOWANCE : LATE_ALLOWANCE,
                  (uint32_t)process.setting.cycles_per_us, process_timestamp());
}

/* A thread that is passing over allocations looks at nothing but its countdowns. */
static void reset_thread(struct thread *thread)
{
    for (size_t i = 0; !HEAP_SAMPLING(thread)->allowance && i < SAMPLING_STRATA; i++)
        SHARED_STORE(HEAP_STRATA(thread)->countdowns[i], 0);
}

const struct resource heap_resource = {
    .load = allocator_start,
    .bind = bind_unexported,
    .keeps_address = heap_detours_keep_address,
    .redirect = heap_detours_switch,
    .slot_flags = slot_flags,
    .leave_thread = leave_thread,
    .start_thread = start_thread,
    .reset_thread = reset_thread,
};
