/* What a calling convention fixes about stack frames. Each processor's header defines the same
 * names; x86_64/frame_abi.h explains them. */
#ifndef DPROF_ARCH_FRAME_ABI_H
#define DPROF_ARCH_FRAME_ABI_H

#include "abi/unwind_rule.h"

struct frame_abi {
    uint8_t word_bytes;
    /* DWARF's numbers for these registers. `ra` is the link register, if there is one. */
    uint8_t sp;
    uint8_t fp;
    uint8_t ra;
    bool realigns_main; /* so main's frame record doesn't show its CFA */
    /* The rule at a function's first instruction. Without a link register, every rule from sp or fp
     * has the return address where this one has it. */
    struct unwind_rule at_entry;
    struct unwind_rule frame_record; /* the rule once fp points to a frame record */
};

#if defined __x86_64__ || defined __i386__
#include "arch/i386/frame_abi.h"
#include "arch/x86_64/frame_abi.h"
#endif

static inline const struct frame_abi *arch_frame_abi(bool is_compat)
{
    return is_compat ? &arch_compat_frame_abi : &arch_native_frame_abi;
}

/* That of the code which is being compiled. */
#define ARCH_OWN_FRAME_ABI arch_frame_abi(sizeof(void *) == sizeof(uint32_t))

#endif
