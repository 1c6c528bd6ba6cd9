/* Evaluates the DWARF expressions of an unwind table, over a frame's registers and a copied stack.
 */
#ifndef DPROF_UNWIND_EXPRESSION_H
#define DPROF_UNWIND_EXPRESSION_H

#include "abi/byte_cursor.h"
#include "arch/registers.h"
#include "arch/stack_copy.h"

/* After a failure, `has_failed` stays set and results mean nothing. */
struct evaluation {
    const struct frame_abi *abi;
    const struct registers *registers;
    const struct stack_copy *stack;
    bool has_failed;
    uint64_t missed_address; /* if a word outside the copy was the cause */
};

/* `first` is on the expression's stack at the start. */
uint64_t expression_evaluate(struct evaluation *evaluation, struct byte_cursor code,
                             uint64_t first);
/* The register with that DWARF number, plus the offset. */
uint64_t expression_register(struct evaluation *evaluation, uint64_t number, int64_t offset);
uint64_t expression_load(struct evaluation *evaluation, uint64_t address);

#endif
