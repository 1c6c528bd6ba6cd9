#include "hooks/heap/heap.h"

#include "hooks/bind/allocator.h"
#include "hooks/bind/next.h"
#include "hooks/core/process.h"
#include "hooks/unwind/modules.h"

static void count_skipped(struct pool_slot *slot, size_t size_bytes)
{
    SHARED_ADD(slot->skipped_count, 1);
    SHARED_ADD(slot->skipped_bytes, size_bytes);
}

/* Returns the record's timestamp. A block without a record stays unmarked, and so is freed unseen.
 */
static uint64_t write_block(struct thread *thread, const struct arch_frame *frame,
                            const void *block, size_t size_bytes, uint32_t weight)
{
    bool has_stack = stack_write(thread, frame) && block_bitmap_set(block);
    struct hook_record record = {.type = HOOK_ACQUIRE,
                                 .kind = HOLDING_BLOCK,
                                 .detail = weight,
                                 .timestamp = process_timestamp(),
                                 .address = (uintptr_t)block,
                                 .amount = size_bytes};

    if (has_stack && thread_write(thread, record))
        return record.timestamp;
    if (has_stack)
        block_bitmap_clear(block);
    else
        SHARED_ADD(thread->buffer.slot->dropped, 1);
    count_skipped(thread->buffer.slot, size_bytes);
    return record.timestamp;
}

static void sample_block(struct thread *thread, const struct arch_frame *frame, size_t stratum,
                         const void *block, size_t size_bytes)
{
    struct pool_slot *slot = thread->buffer.slot;
    uint64_t start_timestamp = process_loose_timestamp();
    uint64_t skipped_count = SHARED_LOAD(slot->skipped_count);

    if (skipped_count & SLOT_WANTS_PLAN) {
        SHARED_STORE(slot->skipped_count, skipped_count & ~SLOT_WANTS_PLAN);
        sampling_plan(&thread->sampling, &thread->strata, skipped_count & ~SLOT_WANTS_PLAN,
                      start_timestamp);
    }
    if (sampling_skips(&thread->strata, stratum, size_bytes)) {
        count_skipped(slot, size_bytes);
        return;
    }
    if (allocator.is_plain) {
        locals.direct.slot = thread->buffer.slot;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        locals.direct.strata = &thread->strata;
    }

    uint32_t weight = sampling_take(&thread->sampling, &thread->strata, stratum, size_bytes);

    sampling_charge(&thread->sampling, start_timestamp,
                    write_block(thread, frame, block, size_bytes, weight));
}

void heap_record(const struct arch_frame *frame, size_t stratum, const void *block,
                 size_t size_bytes)
{
    struct thread *thread = thread_begin(false);

    if (!thread)
        return;
    if (!allocator.is_hidden && (process.setting.flags & HOOK_WANTS_HEAP)) {
        if (process.setting.flags & HOOK_IS_EXACT)
            write_block(thread, frame, block, size_bytes, 0);
        else
            sample_block(thread, frame, stratum, block, size_bytes);
    }
    thread_end(thread);
}

void heap_record_release(const void *block, const void *caller)
{
    block_bitmap_clear(block);
    modules_note_free(block, caller);
    thread_note_release(0, HOLDING_BLOCK, (uintptr_t)block, 0);
}

__typeof__(heap_move_with_flags) rallocx;

void *heap_move_with_flags(void *old, size_t size_bytes, int flags)
{
    struct heap_move move = heap_begin_move(old);
    void *block = NEXT(rallocx)(old, size_bytes, flags);

    heap_end_move(move, !block);
    return block;
}
