/* The names of arch/frame_abi.h for 64-bit code. */
#ifndef DPROF_ARCH_X86_64_FRAME_ABI_H
#define DPROF_ARCH_X86_64_FRAME_ABI_H

/* Places in `struct registers`, which are DWARF's numbers. */
enum {
    ARCH_REGISTER_FP = 6,
    ARCH_REGISTER_SP = 7,
    ARCH_REGISTER_PC = 16,
    ARCH_REGISTER_COUNT = 17,
};

static const struct frame_abi arch_native_frame_abi = {
    .word_bytes = 8,
    .sp = ARCH_REGISTER_SP,
    .fp = ARCH_REGISTER_FP,
    .ra = ARCH_REGISTER_PC,
    .at_entry = {.kind = RULE_FROM_SP, .cfa_offset = 8, .ra_offset = -8},
    .frame_record = {.kind = RULE_FROM_FP, .cfa_offset = 16, .ra_offset = -8, .fp_offset = -16},
};

#endif
