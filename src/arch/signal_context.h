/* The registers that the kernel saves on a stack when it calls a signal handler. */
#ifndef DPROF_ARCH_SIGNAL_CONTEXT_H
#define DPROF_ARCH_SIGNAL_CONTEXT_H

#include "arch/registers.h"
#include "arch/stack_copy.h"

/* Reads what the kernel has saved for a 64-bit handler that has returned with that sp. On failure
 * it sets the address that it needed. */
bool arch_read_signal_context(const struct stack_copy *stack, uint64_t sp,
                              struct registers *registers, uint64_t *missed_address);

#endif
