#include "arch/plt.h"

#include "arch/frame_abi.h"

enum {
    OPCODE_INDIRECT = 0xff,
    JUMP_THROUGH_ADDRESS = 0x25, /* jmp *disp32(%rip), or in 32-bit code jmp *address */
    JUMP_THROUGH_EBX = 0xa3,     /* jmp *disp32(%ebx) */
    JUMP_BYTES = 6,
    OPCODE_PUSH = 0x68, /* push $imm32 */
    PUSH_BYTES = 5,
};

/* The slot that a jump at that position goes through, or 0. */
static uint64_t slot_of_jump(const struct plt_section *plt, size_t position)
{
    const uint8_t *jump = plt->code + position;
    int32_t displacement;

    if (jump[0] != OPCODE_INDIRECT)
        return 0;
    memcpy(&displacement, jump + 2, sizeof displacement);
    if (plt->is_compat && jump[1] == JUMP_THROUGH_EBX && plt->table_address)
        return (uint32_t)plt->table_address + (uint32_t)displacement;
    if (jump[1] != JUMP_THROUGH_ADDRESS)
        return 0;
    return plt->is_compat ? (uint32_t)displacement
                          : plt->address + position + JUMP_BYTES + (uint64_t)(int64_t)displacement;
}

void arch_find_plt_stubs(const struct plt_section *plt, plt_stub_vec *stubs)
{
    for (size_t i = 0; i + JUMP_BYTES <= plt->size_bytes; i++) {
        /* Stubs of 8 bytes start with the jump; those of 16 may have a prologue before it. */
        struct plt_stub stub = {.address =
                                    plt->address + (i % 8 == 0 ? i : i - i % ARCH_PLT_STUB_BYTES),
                                .slot_address = slot_of_jump(plt, i)};

        if (stub.slot_address)
            vec_push(stubs, stub);
    }
}

/* The lazy binder's own entry pushes a word from memory, and linkers differ in what else. */
static bool is_binder_entry(const uint8_t stub[ARCH_PLT_STUB_BYTES], bool is_compat)
{
    if (stub[0] == OPCODE_INDIRECT &&
        (stub[1] == JUMP_THROUGH_ADDRESS || stub[1] == JUMP_THROUGH_EBX))
        return false;
    return memmem(stub, ARCH_PLT_STUB_BYTES / 2, "\xff\x35", 2) ||
           (is_compat && (memmem(stub, ARCH_PLT_STUB_BYTES / 2, "\xff\xb3", 2) ||
                          memmem(stub, ARCH_PLT_STUB_BYTES / 2, "\x51\x8d\x8b", 3) ||
                          memmem(stub, ARCH_PLT_STUB_BYTES / 2, "\x51\xb9", 2)));
}

struct unwind_rule arch_plt_rule(const uint8_t stub[ARCH_PLT_STUB_BYTES], size_t offset,
                                 bool is_compat)
{
    if (is_binder_entry(stub, is_compat))
        return (struct unwind_rule){.kind = RULE_MISSING};

    bool has_pushed = offset >= PUSH_BYTES + 4 && stub[offset - PUSH_BYTES] == OPCODE_PUSH &&
                      stub[offset] != OPCODE_INDIRECT;
    struct unwind_rule rule = arch_frame_abi(is_compat)->at_entry;

    rule.cfa_offset += has_pushed * arch_frame_abi(is_compat)->word_bytes;
    return rule;
}
