/* Works out how to lead a function to a hook without changing its address.
 *
 * One instruction of its prologue becomes a jump. The code there undoes the instructions before it,
 * and jumps to the hook as if that had been called. A copy of those instructions then serves as the
 * original function. Threads may run the function meanwhile, since every other instruction stays as
 * it is, and the jump lies in a block that the processor fetches together. It is never the first,
 * whose old first byte the kernel would put back at the end of a uprobe. */
#ifndef DPROF_ARCH_DETOUR_PLAN_H
#define DPROF_ARCH_DETOUR_PLAN_H

#include "abi/detour_page.h"
#include "arch/instruction.h"
#include "arch/machine.h"

struct detour_request {
    struct machine_code segment; /* in place */
    size_t position;             /* of the function */
    size_t size_bytes;
    bool has_second_argument;
    bool may_miss_null; /* as its first argument */
    const void *hook;   /* declared with ARCH_DETOUR_HOOK */
    const void *context;
};

struct detour_plan {
    const uint8_t *site; /* of the jump; NULL if there is no plan */
    uint8_t old[ARCH_JUMP_BYTES];
    uint8_t jump[ARCH_JUMP_BYTES];
    const void *original;
};

/* It writes the code, which is to run where it lies. */
struct detour_plan detour_plan_make(const struct detour_request *request, struct detour_code *code);
/* Puts the jump in or takes it out, at one stroke. The code must be writable. Bytes that a debugger
 * has changed are left as they are. */
void detour_plan_switch(const struct detour_plan *plan, bool is_on);

#endif
