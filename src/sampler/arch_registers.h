/* Registers as perf events and ptrace deliver them. arch_registers_x86_64.c implements it. */
#ifndef DPROF_SAMPLER_ARCH_REGISTERS_H
#define DPROF_SAMPLER_ARCH_REGISTERS_H

#include <sys/types.h>

#include "symbols/arch.h"

/* The value for sample_regs_user. A sample then holds ARCH_REGISTER_COUNT words. */
uint64_t arch_perf_register_mask(void);
struct registers arch_registers_from_perf(const uint64_t *words);

struct stopped_state {
    struct registers registers;
    bool is_in_system_call;
    bool has_blocked; /* in that call, so it wasn't running after all */
};

#endif
