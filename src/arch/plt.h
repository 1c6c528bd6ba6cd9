/* The stubs of a procedure linkage table. */
#ifndef DPROF_ARCH_PLT_H
#define DPROF_ARCH_PLT_H

#include "abi/unwind_rule.h"
#include "arch/machine.h"
#include "base/vec.h"

/* A stub that jumps through a slot of the global offset table. */
struct plt_stub {
    uint64_t address;
    uint64_t slot_address;
};

typedef VEC(struct plt_stub) plt_stub_vec;

struct plt_section {
    const uint8_t *code;
    size_t size_bytes;
    uint64_t address;
    bool is_compat;
    uint64_t table_address; /* of the global offset table; only 32-bit stubs count from it */
};

/* Appends what looks like stubs; the caller checks the slots. */
void arch_find_plt_stubs(const struct plt_section *plt, plt_stub_vec *stubs);

/* The rule at `offset` in a PLT stub that has no unwind information. */
struct unwind_rule arch_plt_rule(const uint8_t stub[ARCH_PLT_STUB_BYTES], size_t offset,
                                 bool is_compat);

#endif
