/* A thread's general registers, as unwinding uses them. */
#ifndef DPROF_ARCH_REGISTERS_H
#define DPROF_ARCH_REGISTERS_H

#include "arch/frame_abi.h"

#define ARCH_ALL_REGISTERS ((UINT32_C(1) << ARCH_REGISTER_COUNT) - 1)

struct registers {
    uint64_t values[ARCH_REGISTER_COUNT];
    uint32_t known; /* a bit for each */
    bool is_compat; /* the thread is known to run 32-bit code; this matters only outside files */
};

/* The place in `values` of the register with that DWARF number. For one that has no place it is
 * ARCH_REGISTER_COUNT, which is never known. */
static inline unsigned arch_register_place(const struct frame_abi *abi, uint64_t number)
{
    if (abi->word_bytes == arch_native_frame_abi.word_bytes)
        return number < ARCH_REGISTER_COUNT ? (unsigned)number : ARCH_REGISTER_COUNT;
    return number < sizeof arch_compat_register_places ? arch_compat_register_places[number]
                                                       : ARCH_REGISTER_COUNT;
}

#endif
