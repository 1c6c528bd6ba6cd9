#include "hooks/heap/heap.h"

#include "hooks/bind/allocator.h"
#include "hooks/unwind/modules.h"
#include "hooks/unwind/stack.h"

__thread struct skipping heap_direct = {.strata = (void *)thread_unregistered.tables.heap};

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
                                 .kind = ACQUIRED_BLOCK,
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
    struct sampling *sampling = HEAP_SAMPLING(thread);
    struct strata *strata = HEAP_STRATA(thread);
    uint64_t start_timestamp = process_loose_timestamp();
    uint64_t skipped_count = SHARED_LOAD(slot->skipped_count);

    if (skipped_count & SLOT_WANTS_PLAN) {
        SHARED_STORE(slot->skipped_count, skipped_count & ~SLOT_WANTS_PLAN);
        sampling_plan(sampling, strata, skipped_count & ~SLOT_WANTS_PLAN, start_timestamp);
    }
    if (sampling_skips(strata, stratum, size_bytes)) {
        count_skipped(slot, size_bytes);
        return;
    }
    if (allocator.is_plain) {
        heap_direct.slot = slot;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        heap_direct.strata = strata;
    }

    uint32_t weight = sampling_take(sampling, strata, stratum, size_bytes);

    sampling_charge(sampling, start_timestamp,
                    write_block(thread, frame, block, size_bytes, weight));
}

void heap_record(const struct arch_frame *frame, size_t stratum, const void *block,
                 size_t size_bytes)
{
    struct thread *thread = thread_begin(false);

    if (!thread)
        return;
    if (!allocator.is_hidden && (process.setting.flags & COLLECTED_HEAP)) {
        if (process.setting.flags & HOOK_IS_EXACT)
            write_block(thread, frame, block, size_bytes, 0);
        else
            sample_block(thread, frame, stratum, block, size_bytes);
    }
    thread_end(thread);
}

void heap_note_free(void *block, const void *caller)
{
    if (block_bitmap_has(block)) {
        block_bitmap_clear(block);
        modules_note_free(block, caller);
        thread_note_release(0, ACQUIRED_BLOCK, (uintptr_t)block, 0);
    }
    if (SHARED_LOAD(block_bitmap.on_free))
        SHARED_LOAD(block_bitmap.on_free)(block);
}
