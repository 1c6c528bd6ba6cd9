/* Recognises, by their instructions, the places where stacks start and where signal handlers
 * return. In each, `position` is a return address in the code. */
#ifndef DPROF_ARCH_STACK_ENDS_H
#define DPROF_ARCH_STACK_ENDS_H

#include "arch/instruction.h"
#include "arch/registers.h"
#include "arch/stack_copy.h"

bool arch_is_sigreturn_stub(const struct machine_code *code, size_t position);
/* Reads what the kernel has saved for a 64-bit handler that has returned with that sp. On failure
 * it sets the address that it needed. */
bool arch_read_signal_context(const struct stack_copy *stack, uint64_t sp,
                              struct registers *registers, uint64_t *missed_address);

/* Whether it follows the first call that a new thread makes, after the system call that made it. */
bool arch_is_thread_start(const struct machine_code *code, size_t position);
/* Whether no call leads there, and the code goes on only to a call that never returns. A library of
 * fibers puts such an address under a fiber's first function. */
bool arch_is_fiber_exit(const struct machine_code *code, size_t position);

#endif
