/* What unwinding and naming need to know about the processor. */
#ifndef DPROF_ARCH_REGISTERS_H
#define DPROF_ARCH_REGISTERS_H

#include <elf.h>
#include <stdbool.h>

#include "abi/unwind_rule.h"
#include "base/vec.h"

/* Registers go by their DWARF numbers, which libunwind uses too. */
enum {
    ARCH_REGISTER_FP = 6,
    ARCH_REGISTER_SP = 7,
    ARCH_REGISTER_PC = 16,
    ARCH_REGISTER_COUNT = 17,
    ARCH_ELF_MACHINE = EM_X86_64,
    ARCH_COMPAT_ELF_MACHINE = EM_386,
    ARCH_RELOCATION_INDIRECT = R_X86_64_IRELATIVE,
    ARCH_COMPAT_RELOCATION_INDIRECT = R_386_IRELATIVE,
    ARCH_PLT_STUB_BYTES = 16, /* at most */
};

/* The unwind tables of 32-bit code number the registers differently. */
enum {
    ARCH_COMPAT_REGISTER_SP = 4,
    ARCH_COMPAT_REGISTER_FP = 5,
    ARCH_COMPAT_REGISTER_PC = 8,
    ARCH_COMPAT_REGISTER_COUNT = 9,
};

#define ARCH_ALL_REGISTERS ((UINT32_C(1) << ARCH_REGISTER_COUNT) - 1)

struct registers {
    uint64_t values[ARCH_REGISTER_COUNT];
    uint32_t known; /* a bit for each */
    bool is_compat; /* the thread is known to run 32-bit code; this matters only outside files */
};

/* The number that `struct registers` has for a 32-bit register, or ARCH_REGISTER_COUNT. */
unsigned arch_widen_register(unsigned compat_number);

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
