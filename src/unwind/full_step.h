/* One step by a whole row of the unwind table, which recovers every register that it can. It gets
 * past the frames that have no compact rule. It keeps no state. */
#ifndef DPROF_UNWIND_FULL_STEP_H
#define DPROF_UNWIND_FULL_STEP_H

#include "arch/registers.h"
#include "arch/stack_copy.h"
#include "cfi/table.h"

enum step_result {
    STEP_CALLER,
    STEP_OUTERMOST,
    STEP_FAILED,
};

/* Replaces the registers with the caller's, by the row for `address`. On failure, `*missed_address`
 * is the address that could not be read, or 0. */
enum step_result full_step(const struct cfi_table *table, uint64_t address,
                           const struct stack_copy *stack, struct registers *registers,
                           uint64_t *missed_address);

#endif
