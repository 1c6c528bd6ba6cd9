/* Walks the calling thread's stack, and writes the frames that differ from its last. It reads
 * nothing outside that stack; on any other, such as a fiber's, it takes the caller alone. */
#ifndef DPROF_HOOKS_UNWIND_STACK_H
#define DPROF_HOOKS_UNWIND_STACK_H

#include "abi/hook_record.h"
#include "arch/native.h"
#include "hooks/unwind/frame_rule.h"

struct stack_frame {
    uintptr_t sp;
    uintptr_t pc; /* where it resumes; one more than that, if a signal interrupted it */
    struct frame_rule rule;
    bool
        is_rigid; /* it and its callers have fixed sizes, so their return addresses identify them */
};

struct stack {
    uintptr_t low;
    uintptr_t high;
    uint32_t generation; /* of the modules, for the rules below */
    uint32_t count;
    struct stack_frame frames[HOOK_MAX_FRAMES]; /* as dprof has them, the outermost first */
};

struct thread;

/* Of the calling thread's own stack. */
struct byte_range stack_find_bounds(void);
void stack_init(struct stack *stack);
/* From the frame's caller outwards. Returns false if the pool is full. */
bool stack_write(struct thread *thread, const struct arch_frame *frame);

#endif
