#include "symbols/arch.h"

enum {
    JUMP_BYTES = 6,     /* ff 25: jmp *disp32(%rip) */
    OPCODE_PUSH = 0x68, /* push $imm32 */
    PUSH_BYTES = 5,
};

void arch_find_plt_stubs(const uint8_t *code, size_t size_bytes, uint64_t address,
                         plt_stub_vec *stubs)
{
    for (size_t i = 0; i + JUMP_BYTES <= size_bytes; i++) {
        int32_t displacement;

        if (code[i] != 0xff || code[i + 1] != 0x25)
            continue;
        memcpy(&displacement, code + i + 2, sizeof displacement);
        /* Stubs of 8 bytes start with the jump; those of 16 may have a prologue before it. */
        vec_push(stubs,
                 (struct plt_stub){
                     .address = address + (i % 8 == 0 ? i : i - i % ARCH_PLT_STUB_BYTES),
                     .slot_address = address + i + JUMP_BYTES + (uint64_t)(int64_t)displacement,
                 });
    }
}

struct unwind_rule arch_plt_rule(const uint8_t stub[ARCH_PLT_STUB_BYTES], size_t offset)
{
    /* The lazy binder's own entry pushes a word from memory, and linkers differ in what else. */
    if (memmem(stub, ARCH_PLT_STUB_BYTES / 2, "\xff\x35", 2) && memcmp(stub, "\xff\x25", 2) != 0)
        return (struct unwind_rule){.kind = RULE_MISSING};

    bool has_pushed = offset >= PUSH_BYTES + 4 && stub[offset - PUSH_BYTES] == OPCODE_PUSH &&
                      stub[offset] != 0xff;

    return (struct unwind_rule){.kind = RULE_FROM_SP, .cfa_offset = has_pushed ? 16 : 8};
}
