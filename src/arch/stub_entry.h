/* Sends a stopped thread into the stub of abi/stub_call.h. */
#ifndef DPROF_ARCH_STUB_ENTRY_H
#define DPROF_ARCH_STUB_ENTRY_H

#include "arch/thread.h"
#include "loading/load_plan.h"

struct stub_visit {
    pid_t tid;
    /* Once the thread has entered the stub: */
    uint64_t signal_mask;  /* that it had */
    uint64_t call_address; /* of its struct stub_call */
};

/* `registers` are those that the stub is to put back. On failure the thread is as it was. */
bool arch_stub_enter(struct stub_visit *visit, const struct user_regs_struct *registers,
                     int memory_fd, const struct load_plan *plan);
/* For a stop at STUB_DONE. The caller puts back the registers. */
void arch_stub_leave(const struct stub_visit *visit);

#endif
