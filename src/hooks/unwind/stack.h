/* Walks the calling thread's stack, and writes the frames that differ from its last. On the
 * thread's own stack it reads nothing outside that. foreign_stack.h is for any other. */
#ifndef DPROF_HOOKS_UNWIND_STACK_H
#define DPROF_HOOKS_UNWIND_STACK_H

#include "hooks/core/thread.h"

/* From the frame's caller outwards. Returns false if the pool is full. */
bool stack_write(struct thread *thread, const struct arch_frame *frame);
/* A whole event: an acquisition by the frame's caller. */
void stack_note_acquire(const struct arch_frame *frame, enum acquired_kind kind, uint64_t address,
                        uint64_t amount);

/* Writes the record after that stack, or else counts it as dropped. */
static inline __attribute__((always_inline)) void
stack_write_record(struct thread *thread, const struct arch_frame *frame, struct hook_record record)
{
    if (stack_write(thread, frame))
        thread_write(thread, record);
    else
        thread_count_drop(thread->buffer.slot, false);
}

#endif
