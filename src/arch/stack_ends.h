/* Recognises, by their instructions, the places where stacks start and where signal handlers
 * return. In each, `position` is a return address in the code. */
#ifndef DPROF_ARCH_STACK_ENDS_H
#define DPROF_ARCH_STACK_ENDS_H

#include "arch/instruction.h"

bool arch_is_sigreturn_stub(const struct machine_code *code, size_t position);

/* Whether it follows the first call that a new thread makes, after the system call that made it. */
bool arch_is_thread_start(const struct machine_code *code, size_t position);
/* Whether no call leads there, and the code goes on only to a call that never returns. A library of
 * fibers puts such an address under a fiber's first function. */
bool arch_is_fiber_exit(const struct machine_code *code, size_t position);

#endif
