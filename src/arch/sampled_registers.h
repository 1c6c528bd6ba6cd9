/* Registers as perf events and ptrace deliver them. */
#ifndef DPROF_ARCH_SAMPLED_REGISTERS_H
#define DPROF_ARCH_SAMPLED_REGISTERS_H

#include <sys/types.h>

#include "arch/registers.h"
#include "procfs/task.h"

/* The value for sample_regs_user. A sample then holds ARCH_REGISTER_COUNT words. */
uint64_t arch_perf_register_mask(void);
struct registers arch_registers_from_perf(const uint64_t *words);

/* Fills in all but the number, for a sample that was taken in the kernel. Returns whether the
 * thread had entered that by a system call. */
bool arch_call_from_registers(const struct registers *registers, struct blocked_call *call);
/* Whether a sample that was taken in user code is of the instruction after a system call. */
bool arch_has_just_returned(const struct registers *registers);

struct stopped_state {
    struct registers registers;
    bool is_in_system_call;
    bool has_blocked; /* in that call, so it wasn't running after all */
};

#endif
