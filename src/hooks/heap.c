#include "hooks/heap.h"

#include "hooks/allocator.h"
#include "hooks/modules.h"
#include "hooks/process.h"

/* Returns the record's stamp. A block without a record stays unmarked, and so is freed unseen. */
static uint64_t write_block(struct thread *thread, const struct arch_frame *frame,
                            const void *block, size_t size_bytes, uint32_t weight)
{
    bool has_stack = stack_write(thread, frame) && marks_set(block);
    struct hook_record record = {.type = HOOK_ACQUIRE,
                                 .kind = HOLDING_BLOCK,
                                 .detail = weight,
                                 .stamp = process_stamp(),
                                 .address = (uintptr_t)block,
                                 .amount = size_bytes};

    if (has_stack && thread_write(thread, record))
        return record.stamp;
    if (has_stack)
        marks_clear(block);
    else
        SHARED_ADD(thread->buffer.slot->dropped, 1);
    heap_count_skipped(thread->buffer.slot, size_bytes);
    return record.stamp;
}

static void sample_block(struct thread *thread, const struct arch_frame *frame, size_t stratum,
                         const void *block, size_t size_bytes)
{
    uint64_t start_stamp = process_loose_stamp();

    sampling_plan(&thread->sampling, &thread->strata, stratum,
                  SHARED_LOAD(thread->buffer.slot->skipped_count), start_stamp);
    if (allocator.is_plain) {
        locals.direct.slot = thread->buffer.slot;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        locals.direct.strata = &thread->strata;
    }

    uint32_t weight = sampling_take(&thread->sampling, &thread->strata, stratum, size_bytes);

    sampling_charge(&thread->sampling, start_stamp,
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
    marks_clear(block);
    modules_note_free(block, caller);
    thread_note_release(0, HOLDING_BLOCK, (uintptr_t)block, 0);
}
