/* Finds the rule for code that has no unwind table, by reading on to where the function builds its
 * frame, takes it down or returns. That needs no knowledge of where the function starts, and tells
 * a frame from a prologue, an epilogue or a leaf that has none. It keeps no state. */
#ifndef DPROF_UNWIND_CODE_RULE_H
#define DPROF_UNWIND_CODE_RULE_H

#include "abi/unwind_rule.h"
#include "arch/instruction.h"

enum {
    CODE_RULE_MAX_BYTES = 4096,
};

/* `position` is that of the next instruction to run, which with `has_called` follows a call. The
 * rule's kind is RULE_FROM_SP or RULE_FROM_FP, and its origin isn't a table. */
struct unwind_rule code_rule_find(const struct machine_code *code, size_t position,
                                  bool has_called);

#endif
