/* Records blocks as the allocation hooks hand them out and take them back. */
#ifndef DPROF_HOOKS_HEAP_HEAP_H
#define DPROF_HOOKS_HEAP_HEAP_H

#include "hooks/core/block_bitmap.h"
#include "hooks/core/thread.h"
#include "hooks/heap/sampling.h"

/* What it takes to pass over an allocation. Both are read before anything is stored, which on some
 * processors holds up the loads that follow. */
struct skipping {
    struct strata *strata;
    struct pool_slot *slot;
};

/* The thread's once it samples, if a call that it skips can jump straight to the allocator. */
extern __thread struct skipping heap_direct __attribute__((visibility("hidden")));

/* Whether the thread is in the allocator, whose own calls aren't the program's. */
#define HEAP_IS_IN_ALLOCATOR (*THREAD_ROOM(locals.rooms.heap, bool))
#define HEAP_SAMPLING(thread) THREAD_ROOM((thread)->states.heap, struct sampling)
#define HEAP_STRATA(thread) THREAD_ROOM((thread)->tables.heap, struct strata)
/* The stratum of the enclosing hook's caller. */
#define HEAP_STRATUM() sampling_index((uintptr_t)__builtin_return_address(0), arch_stack_pointer())

/* Counts an allocation, if it needs no record and dprof wants no plan. A thread without a slot
 * skips none. */
static inline __attribute__((always_inline)) bool heap_skips(struct skipping skipping,
                                                             size_t stratum, size_t size_bytes)
{
    __asm__("" : "+r"(skipping.slot), "+r"(skipping.strata));
    if (__builtin_expect(!sampling_skips(skipping.strata, stratum, size_bytes), 0))
        return false;
    if (__builtin_expect(arch_count_and_test(&skipping.slot->skipped_count), 0)) {
        SHARED_ADD(skipping.slot->skipped_count, UINT64_MAX);
        skipping.strata->countdowns[stratum] += hook_block_cost(size_bytes);
        return false;
    }
    arch_add_to_counter(&skipping.slot->skipped_bytes, size_bytes);
    return true;
}

/* Comes before a call to the allocator, and returns whether the allocator itself is the caller. */
static inline bool heap_enter(void)
{
    bool is_nested = HEAP_IS_IN_ALLOCATOR;

    HEAP_IS_IN_ALLOCATOR = true;
    return is_nested;
}

/* For a block that heap_skips has turned down, from the frame's caller. */
void heap_record(const struct arch_frame *frame, size_t stratum, const void *block,
                 size_t size_bytes);
/* For any block, before it is freed. The caller may be NULL. */
void heap_note_free(void *block, const void *caller);

/* The two go around a call that may move the block. */
struct heap_move {
    const void *block; /* if it was marked */
    uint64_t timestamp;
};

static inline struct heap_move heap_begin_move(const void *block)
{
    if (!block_bitmap_has(block))
        return (struct heap_move){0};
    block_bitmap_clear(block);
    return (struct heap_move){block, thread_timestamp_before()};
}

static inline void heap_end_move(struct heap_move move, bool has_failed)
{
    if (move.block && has_failed)
        block_bitmap_set(move.block);
    else if (move.block)
        thread_note_release(move.timestamp, ACQUIRED_BLOCK, (uintptr_t)move.block, 0);
}

/* Comes after the call to the allocator, in the same hook. */
#define HEAP_LEAVE(is_nested, stratum, block, size_bytes)                                          \
    do {                                                                                           \
        HEAP_IS_IN_ALLOCATOR = (is_nested);                                                        \
        if (!(is_nested) && (block) &&                                                             \
            !heap_skips((struct skipping){HEAP_STRATA(locals.thread), locals.thread->buffer.slot}, \
                        (stratum), (size_bytes)))                                                  \
            heap_record(ARCH_OWN_FRAME(), (stratum), (block), (size_bytes));                       \
    } while (0)

/* Makes a call that returns a new block, and yields that. `size_bytes` may use `block`. */
#define HEAP_ALLOCATE(call, stratum, size_bytes)                                                   \
    __extension__({                                                                                \
        bool is_nested_ = heap_enter();                                                            \
        void *block = (call);                                                                      \
                                                                                                   \
        HEAP_LEAVE(is_nested_, stratum, block, size_bytes);                                        \
        block;                                                                                     \
    })

/* The same for one that moves `old`, and frees it if it is asked for nothing. */
#define HEAP_REALLOCATE(call, old, asks_for_bytes, stratum, size_bytes)                            \
    __extension__({                                                                                \
        struct heap_move move_ = heap_begin_move(old);                                             \
        bool is_nested_ = heap_enter();                                                            \
        void *block = (call);                                                                      \
                                                                                                   \
        heap_end_move(move_, !block && (asks_for_bytes));                                          \
        HEAP_LEAVE(is_nested_, stratum, block, size_bytes);                                        \
        block;                                                                                     \
    })

#endif
