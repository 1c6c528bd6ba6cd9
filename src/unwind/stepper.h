/* Single steps through libunwind: to learn the compact rule for an instruction, and to get past
 * the frames that have none. This is the only file that calls libunwind; it passes 32-bit code to
 * the compat stepper. One thread uses it. */
#ifndef DPROF_UNWIND_STEPPER_H
#define DPROF_UNWIND_STEPPER_H

#include "arch/registers.h"
#include "symbols/address_space.h"

enum step_result {
    STEP_CALLER,
    STEP_OUTERMOST,
    STEP_FAILED,
};

struct stepper *stepper_create(void);
void stepper_destroy(struct stepper *stepper);

struct unwind_rule stepper_learn(struct stepper *stepper, const struct module *module,
                                 uint64_t offset);

/* Replaces the registers with the caller's. `address` is the pc, or for a frame that made a call,
 * one less. On failure, `*missed_address` is the address that could not be read, or 0. */
enum step_result stepper_step(struct stepper *stepper, const struct mapping *mapping,
                              uint64_t address, const struct stack_copy *stack,
                              struct registers *registers, uint64_t *missed_address);

#endif
