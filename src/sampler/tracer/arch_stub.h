/* Sends a stopped thread into the stub of abi/stub_call.h. arch_stub_x86_64.c implements it. */
#ifndef DPROF_SAMPLER_TRACER_ARCH_STUB_H
#define DPROF_SAMPLER_TRACER_ARCH_STUB_H

#include "sampler/inject/load_plan.h"
#include "sampler/tracer/arch_thread.h"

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
