#include "hooks/io/io_record.h"

#include "hooks/io/io_state.h"
#include "hooks/io/naming.h"
#include "hooks/unwind/stack.h"

enum {
    SLOW_CALL_US = 20,
    DISTINCT_FDS = 32, /* higher ones are alike, as a server's connections are */
    FIRST_GAP = 4,
    MAX_GAP = 4096,
};

#define GOLDEN_RATIO UINT32_C(0x9e3779b1)

static uint32_t key_of(const struct arch_frame *frame, int fd, long result)
{
    uint32_t size_class = result > 0 ? (uint32_t)__builtin_clzl((unsigned long)result) / 2 + 1 : 0;
    uint32_t place = (uint32_t)frame->pc * GOLDEN_RATIO + (uint32_t)(uintptr_t)frame;

    return (place * GOLDEN_RATIO + (uint32_t)(fd < DISTINCT_FDS ? fd : DISTINCT_FDS) * 64 +
            size_class) *
               GOLDEN_RATIO |
           1;
}

/* The gap widens while the thread is short of credit, and shrinks back to nothing while it isn't.
 */
static __attribute__((noinline)) unsigned take_stack(struct thread *thread,
                                                     const struct arch_frame *frame,
                                                     struct cached_stack *cached, uint32_t key,
                                                     uint64_t timestamp)
{
    struct io_state *state = IO_STATE(thread);

    if (!stack_write(thread, frame))
        return 0;
    if (!cached)
        return HOOK_IO_HAS_STACK;
    if (!budget_spend(&state->budget, timestamp))
        state->gap += state->gap < MAX_GAP ? state->gap / 16 + FIRST_GAP : 0;
    else if (state->gap > 1)
        state->gap -= state->gap / 64 + 1;
    if (!state->gap)
        return HOOK_IO_HAS_STACK;
    *cached = (struct cached_stack){
        key, (uint32_t)((uint64_t)((uint32_t)timestamp * GOLDEN_RATIO) * state->gap >> 32)};
    return HOOK_IO_HAS_STACK | HOOK_IO_CACHES_STACK;
}

/* `key` tells which calls are alike. A call that isn't quick has a stack of its own. */
static inline __attribute__((always_inline)) void
write_call(const struct arch_frame *frame, struct hook_record record, uint32_t key, bool is_quick)
{
    uint32_t index = key >> (32 - HOOK_IO_CACHE_BITS);

    record.address = record.address << HOOK_IO_CACHE_BITS | index;
    if (__builtin_expect(locals.vforked_pid, 0) && thread_is_vfork_child())
        return;
    if (thread_is_interrupted()) {
        thread_defer(record);
        return;
    }

    struct thread *thread = thread_begin(false);

    if (!thread)
        return;

    struct cached_stack *cached = &IO_STACK_CACHE(thread)->items[index];

    if (IO_STATE(thread)->gap && is_quick && cached->key == key && cached->countdown) {
        cached->countdown--;
        record.kind |= HOOK_IO_REUSES_STACK;
    } else {
        record.kind |= (uint8_t)take_stack(
            thread, frame, is_quick && !(process.wanted & HOOK_IS_EXACT) ? cached : NULL, key,
            record.timestamp);
        /* It must follow any record of a module that the stack has met. */
        record.timestamp = process_loose_timestamp();
    }
    if (!thread_write(thread, record) && (record.kind & HOOK_IO_CACHES_STACK))
        cached->key = 0;
    thread_end(thread);
}

void io_record_end(const struct arch_frame *frame, uint64_t start_timestamp, int fd, unsigned flags,
                   long result)
{
    uint64_t timestamp = process_loose_timestamp();
    uint64_t duration = timestamp - start_timestamp;

    /* It has been blocked since an earlier waking. */
    if (__builtin_expect(start_timestamp < process.woken_timestamp, 0))
        return;
    if (__builtin_expect(!naming_is_known(fd), 0) && result != -EBADF) {
        naming_after_use(fd);
        timestamp = process_timestamp();
    }
    write_call(frame,
               (struct hook_record){.type = HOOK_IO,
                                    .kind = (uint8_t)flags,
                                    .detail = (uint32_t)fd,
                                    .timestamp = timestamp,
                                    .address = duration,
                                    .amount = (uint64_t)(int64_t)result},
               key_of(frame, fd, result), duration < process.setting.cycles_per_us * SLOW_CALL_US);
}

void io_record_submit(const struct arch_frame *frame, uint64_t key, int fd, unsigned flags,
                      size_t size_bytes)
{
    if (process_wants(COLLECTED_IO))
        write_call(frame,
                   (struct hook_record){.type = HOOK_SUBMIT,
                                        .kind = (uint8_t)flags,
                                        .detail = (uint32_t)fd,
                                        .timestamp = process_timestamp(),
                                        .address = size_bytes,
                                        .amount = key},
                   key_of(frame, fd, (long)size_bytes), true);
}

void io_record_complete(uint64_t key, long result, unsigned flags)
{
    if (!process_wants(COLLECTED_IO))
        return;

    struct hook_record record = {.type = HOOK_COMPLETE,
                                 .kind = (uint8_t)flags,
                                 .timestamp = process_timestamp(),
                                 .address = key,
                                 .amount = (uint64_t)(int64_t)result};

    if (thread_is_interrupted())
        thread_defer(record);
    else
        thread_note(record);
}
