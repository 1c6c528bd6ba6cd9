/* Records blocks as the allocation hooks hand them out and take them back. */
#ifndef DPROF_HOOKS_HEAP_H
#define DPROF_HOOKS_HEAP_H

#include "hooks/marks.h"
#include "hooks/thread.h"

/* Passes over an allocation by the enclosing hook's caller, if it needs no record. */
#define HEAP_SKIPS(size_bytes)                                                                     \
    heap_skips(sampling_index(__builtin_return_address(0), __builtin_dwarf_cfa()), (size_bytes))

static inline __attribute__((always_inline)) bool heap_skips(unsigned index, size_t size_bytes)
{
    struct thread *thread = locals.thread;
    struct pool_slot *slot = thread->buffer.slot;

    if (!slot || SHARED_LOAD(slot->wants_plan) ||
        !sampling_skips(&thread->strata.now[index], size_bytes)) {
        locals.stratum = (uint8_t)index;
        return false;
    }
    SHARED_ADD(slot->skipped_count, 1);
    SHARED_ADD(slot->skipped_bytes, size_bytes);
    return true;
}

/* Comes before a call to the allocator, and returns whether the allocator itself is the caller. */
static inline bool heap_enter(void)
{
    bool is_nested = locals.is_in_allocator;

    locals.is_in_allocator = true;
    return is_nested;
}

/* For a block that HEAP_SKIPS has turned down, from the frame's caller. */
void heap_record(const struct arch_frame *frame, const void *block, size_t size_bytes);
/* For a marked block, before it is freed. */
void heap_record_release(const void *block, const void *caller);

/* Comes after that call, in the same hook. */
#define HEAP_LEAVE(is_nested, block, size_bytes)                                                   \
    do {                                                                                           \
        locals.is_in_allocator = (is_nested);                                                      \
        if (!(is_nested) && (block) && !HEAP_SKIPS(size_bytes))                                    \
            heap_record(ARCH_OWN_FRAME(), (block), (size_bytes));                                  \
    } while (0)

#endif
