/* The stepper's two jobs for 32-bit code, which a 64-bit libunwind can't read. libdwarf interprets
 * the unwind table. It keeps no state. Offsets and functions are the module's own. */
#ifndef DPROF_UNWIND_COMPAT_STEPPER_H
#define DPROF_UNWIND_COMPAT_STEPPER_H

#include "unwind/stepper.h"

struct unwind_rule compat_stepper_learn(const struct module *module,
                                        const struct eh_function *function, uint64_t offset);

/* As stepper_step. */
enum step_result compat_stepper_step(const struct module *module,
                                     const struct eh_function *function, uint64_t offset,
                                     const struct stack_copy *stack, struct registers *registers,
                                     uint64_t *missed_address);

#endif
