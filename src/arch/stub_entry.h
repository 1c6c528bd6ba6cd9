/* Sends a stopped thread into the stub of abi/stub_call.h. */
#ifndef DPROF_ARCH_STUB_ENTRY_H
#define DPROF_ARCH_STUB_ENTRY_H

#include "abi/stub_call.h"
#include "arch/thread.h"

struct stub_visit {
    pid_t tid;
    const struct stub_call *call; /* without what belongs to the thread */
    uint64_t lock_timeout_ns;     /* for the loader's lock */
    uint64_t stub_start;
    const byte_vec *code; /* to write there; NULL if the process has it */

    /* Once the thread has entered the stub: */
    uint64_t signal_mask;  /* that it had */
    uint64_t call_address; /* of its struct stub_call */
};

/* `registers` are those that the stub is to put back. On failure the thread is as it was. */
bool arch_stub_enter(struct stub_visit *visit, const struct user_regs_struct *registers,
                     int memory_fd);
/* For a stop at STUB_DONE. The caller puts back the registers. */
void arch_stub_leave(const struct stub_visit *visit);

#endif
