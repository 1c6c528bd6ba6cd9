/* Sends a stopped thread into the stub of abi/stub_call.h, and brings it back. arch_stub_x86_64.c
 * implements it. All but the last are for the thread's tracer. */
#ifndef DPROF_SAMPLER_ARCH_STUB_H
#define DPROF_SAMPLER_ARCH_STUB_H

#include <sys/user.h>

#include "sampler/load_plan.h"

enum {
    ARCH_SIGNAL_RETURN_BYTES = 12,
};

/* A thread as it was stopped. */
struct held_thread {
    pid_t tid;
    struct user_regs_struct registers;
    uint64_t signal_mask;
    struct blocked_call call;
    uint64_t call_address; /* of its struct stub_call, once it has entered the stub */
};

bool arch_stub_hold(pid_t tid, struct held_thread *held);
/* On failure the thread is as it was. */
bool arch_stub_enter(struct held_thread *held, const struct survey *survey,
                     const struct load_plan *plan);
/* For a stop like the first, at STUB_DONE. */
void arch_stub_leave(const struct held_thread *held);

/* Whether the code at a caller's frame is what a signal handler returns to. */
bool arch_is_signal_return(const uint8_t code[ARCH_SIGNAL_RETURN_BYTES]);

#endif
