/* What the hooks need of the processor that they run on. Each processor's header defines the same
 * names; x86_64/native.h explains them. */
#ifndef DPROF_ARCH_NATIVE_H
#define DPROF_ARCH_NATIVE_H

#include <elf.h>
#include <setjmp.h>

#include "abi/pool.h"
#include "arch/frame_abi.h"
#include "arch/machine.h"

#if defined __x86_64__
#include "arch/x86_64/native.h"
#elif defined __i386__
#include "arch/i386/native.h"
#endif

/* What a function with a frame pointer keeps there. */
struct arch_frame {
    uintptr_t fp;
    uintptr_t pc;
};

#define ARCH_OWN_FRAME() ((const struct arch_frame *)__builtin_frame_address(0))
#define ARCH_CALLER_SP(frame) ((uintptr_t)(frame) + ARCH_OWN_FRAME_ABI->frame_record.cfa_offset)

/* The symbol whose address a relocation stores, or 0. */
static inline uint32_t arch_address_relocation_symbol(const arch_relocation *relocation)
{
    uint32_t type = ARCH_RELOCATION_TYPE(relocation->r_info);

    return type == ARCH_RELOCATE_WORD || type == ARCH_RELOCATE_DATA || type == ARCH_RELOCATE_CALL
               ? (uint32_t)ARCH_RELOCATION_SYMBOL(relocation->r_info)
               : 0;
}

static inline bool arch_is_call_relocation(const arch_relocation *relocation)
{
    return ARCH_RELOCATION_TYPE(relocation->r_info) == ARCH_RELOCATE_CALL;
}

/* Exports a function of up to three arguments that calls `prepare` with the first, and jumps to
 * what that returns. It leaves no frame behind, whatever the compiler's options. */
#define ARCH_DEFINE_JUMP(name, prepare)                                                            \
    __asm__(".pushsection .text\n"                                                                 \
            ".globl " #name "\n"                                                                   \
            ".type " #name ", %function\n" #name ":\n"                                             \
            ".cfi_startproc\n" ARCH_CALL_AND_JUMP(#prepare) ".cfi_endproc\n"                       \
                                                            ".size " #name ", . - " #name "\n"     \
                                                            ".popsection")

#endif
