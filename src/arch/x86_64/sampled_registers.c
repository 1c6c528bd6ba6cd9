#include "arch/sampled_registers.h"

#include <asm/perf_regs.h>
#include <errno.h>

#define ARITHMETIC_FLAGS UINT64_C(0x8d5)
#define USUAL_FLAGS UINT64_C(0x202)

/* In the order of the words in a sample: each register's perf and DWARF numbers. */
static const uint8_t perf_order[ARCH_REGISTER_COUNT][2] = {
    {PERF_REG_X86_AX, 0},   {PERF_REG_X86_BX, 3},   {PERF_REG_X86_CX, 2},   {PERF_REG_X86_DX, 1},
    {PERF_REG_X86_SI, 4},   {PERF_REG_X86_DI, 5},   {PERF_REG_X86_BP, 6},   {PERF_REG_X86_SP, 7},
    {PERF_REG_X86_IP, 16},  {PERF_REG_X86_R8, 8},   {PERF_REG_X86_R9, 9},   {PERF_REG_X86_R10, 10},
    {PERF_REG_X86_R11, 11}, {PERF_REG_X86_R12, 12}, {PERF_REG_X86_R13, 13}, {PERF_REG_X86_R14, 14},
    {PERF_REG_X86_R15, 15},
};

uint64_t arch_perf_register_mask(void)
{
    uint64_t mask = 0;

    for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++)
        mask |= UINT64_C(1) << perf_order[i][0];
    return mask;
}

struct registers arch_registers_from_perf(const uint64_t *words)
{
    struct registers registers = {.known = ARCH_ALL_REGISTERS};

    for (size_t i = 0; i < ARCH_REGISTER_COUNT; i++)
        registers.values[perf_order[i][1]] = words[i];
    return registers;
}

/* The kernel keeps -ENOSYS in the result's register until the call returns. */
bool arch_call_from_registers(const struct registers *registers, struct blocked_call *call)
{
    static const uint8_t places[2][PROCFS_CALL_ARGUMENTS] = {{5, 4, 1, 10, 8, 9},
                                                             {3, 2, 1, 4, 5, 6}};

    for (size_t i = 0; i < PROCFS_CALL_ARGUMENTS; i++) {
        uint64_t value = registers->values[places[registers->is_compat][i]];

        call->arguments[i] = registers->is_compat ? (uint32_t)value : value;
    }
    call->sp = registers->values[ARCH_REGISTER_SP];
    call->pc = registers->values[ARCH_REGISTER_PC];
    return (int32_t)registers->values[0] == -ENOSYS;
}

/* The instruction `syscall` leaves its return address in rcx, and the flags in r11. */
bool arch_has_just_returned(const struct registers *registers)
{
    const uint64_t flags = registers->values[11];

    return !registers->is_compat && registers->values[2] == registers->values[ARCH_REGISTER_PC] &&
           (flags & ~ARITHMETIC_FLAGS) == USUAL_FLAGS;
}
