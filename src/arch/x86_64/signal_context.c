#include "arch/signal_context.h"

#include <sys/ucontext.h>

bool arch_read_signal_context(const struct stack_copy *stack, uint64_t sp,
                              struct registers *registers, uint64_t *missed_address)
{
    static const uint8_t slots[ARCH_REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};

    for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++) {
        uint64_t address = sp + offsetof(ucontext_t, uc_mcontext.gregs) + slots[i] * sizeof(greg_t);

        if (!stack_copy_read(stack, address, sizeof(greg_t), &registers->values[i])) {
            *missed_address = address;
            return false;
        }
    }
    registers->known = ARCH_ALL_REGISTERS;
    return true;
}
