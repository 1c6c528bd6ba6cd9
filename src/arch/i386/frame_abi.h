/* The names of arch/frame_abi.h for 32-bit code. */
#ifndef DPROF_ARCH_I386_FRAME_ABI_H
#define DPROF_ARCH_I386_FRAME_ABI_H

/* The places in `struct registers` of eax, ecx, edx, ebx, esp, ebp, esi, edi and eip. */
static const uint8_t arch_compat_register_places[] = {0, 2, 1, 3, 7, 6, 4, 5, 16};

static const struct frame_abi arch_compat_frame_abi = {
    .word_bytes = 4,
    .sp = 4,
    .fp = 5,
    .ra = 8,
    .realigns_main = true,
    .at_entry = {.kind = RULE_FROM_SP, .cfa_offset = 4, .ra_offset = -4},
    .frame_record = {.kind = RULE_FROM_FP, .cfa_offset = 8, .ra_offset = -4, .fp_offset = -8},
};

#endif
