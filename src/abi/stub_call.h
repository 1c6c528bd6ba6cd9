/* What dprof puts on a stopped thread's stack to make it load and call the hooks.
 *
 * The thread runs the stub, a function that refers to nothing outside this structure, and so works
 * wherever it is copied. The stub ends by putting back all of the thread's state. It needs nothing
 * more from the tracer for that. */
#ifndef DPROF_ABI_STUB_CALL_H
#define DPROF_ABI_STUB_CALL_H

#include "abi/hook_control.h"

#define STUB_SECTION "dprof_stub"

enum {
    STUB_MAX_BYTES = 2048,
    STUB_PATH_BYTES = 512,
};

/* At each, the stub sets `value` and `step`, and waits a while for its tracer to clear the step. */
enum stub_step {
    STUB_MADE_FILE = 1, /* a descriptor or an errno below 0; dprof fills it, and sets `paths` */
    STUB_FAILED,        /* the loader's message */
    STUB_MADE_POOL,     /* a descriptor for one that couldn't be sent */
    STUB_DONE, /* whether it found the hooks; only the mask and general registers are the stub's */
};

/* Which signal handlers end the call that `registers` would start again. */
enum stub_restart {
    STUB_ENDED_BY_NONE,
    STUB_ENDED_BY_SOME, /* those without SA_RESTART */
    STUB_ENDED_BY_ALL,
};

/* Addresses are the target's. */
struct stub_call {
    pool_u64 value;
    uint32_t step;
    uint32_t restart; /* an enum stub_restart */

    pool_u64 vector_area; /* zeroed room for the vector registers */
    pool_u64 vector_mask; /* which of those the processor has, in its own terms */
    pool_u64 signal_mask;
    pool_u64 registers; /* the general ones, just below the thread's stack pointer or red zone */

    /* From libc and the loader: */
    pool_u64 errno_location;
    pool_u64 dlerror_offset; /* of the thread's pending message, from its errno */
    pool_u64 loader_lock;
    pool_u64 timedlock;
    pool_u64 unlock;
    pool_u64 dlopen;
    pool_u64 dlsym;
    pool_u64 dlerror;
    pool_u64 deadline[2]; /* for that lock: a struct timespec of the target's word size */

    pool_u64 control;            /* 0 if the library is still to be loaded */
    struct hook_request request; /* without one, the hooks only attend to what is due */
    char file_name[24];
    char symbol[24];
    char paths[2][STUB_PATH_BYTES]; /* to try in turn, unless empty */
};

#endif
