/* Unwinds a thread's user stack, opening its modules on the way. */
#ifndef DPROF_SAMPLER_CORE_STACK_WALK_H
#define DPROF_SAMPLER_CORE_STACK_WALK_H

#include "sampler/core/state.h"

/* The frames go into `sampler->frames`, after the first `skipped` of them. */
struct unwind_result sampler_unwind(struct sampler *sampler, struct thread *thread,
                                    const struct registers *registers, struct stack_copy stack,
                                    size_t skipped);
/* For a thread of which only the program counter and the stack pointer are known. The copy starts
 * at the latter. */
struct unwind_result sampler_unwind_from(struct sampler *sampler, struct thread *thread,
                                         uint64_t pc, struct stack_copy stack);
/* The frames of the last walk, if it skipped none, as a sample without a weight. */
struct sample sampler_user_sample(const struct sampler *sampler, struct thread *thread,
                                  struct unwind_result result);

#endif
