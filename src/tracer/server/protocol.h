/* The messages between dprof and its tracer. Both are the same program, so they share layouts. */
#ifndef DPROF_TRACER_SERVER_PROTOCOL_H
#define DPROF_TRACER_SERVER_PROTOCOL_H

#include "arch/sampled_registers.h"
#include "arch/thread.h"
#include "base/clock.h"
#include "loading/load_plan.h"
#include "tracer/server/child_end.h"

#define TRACER_NAME "ptrace-helper"
#define TRACER_STOP_TIMEOUT_NS (200 * NS_PER_MS) /* for a thread to be held */
#define TRACER_STUB_TIMEOUT_NS (2 * NS_PER_S)

enum tracer_request_type {
    TRACER_SAMPLE,  /* copy the registers and stack of a thread that is running */
    TRACER_HOLD,    /* stop a thread until one of the next two requests, or a short timeout */
    TRACER_RELEASE, /* it has no reply */
    TRACER_ENTER,   /* have the held thread run the stub, and release it after that */
    TRACER_PAUSE,   /* stop all threads of a process; a struct paused_thread for each follows the
                       reply */
    TRACER_RESUME,  /* end that; it is MISSED if the pause had run out */
    TRACER_WAIT,    /* for the command of which the tracer is the parent */
};

struct tracer_request {
    enum tracer_request_type type;
    uint32_t serial;
    pid_t pid;
    pid_t tid;
    bool has_siblings; /* other threads */

    uint32_t stack_bytes; /* to sample, at most */
    uint64_t limit_ns;    /* of a pause */
    int wait_options;     /* as for waitid */

    /* To hold and enter: */
    bool is_compat;
    bool needs_library;
    bool has_library_path; /* the process sees the same file there */
    bool is_in_libc;       /* whose functions don't reuse a system call's arguments */
    struct load_plan plan; /* its library is the tracer's own to find */
};

enum tracer_outcome {
    OUTCOME_DONE,
    OUTCOME_MISSED,  /* the thread has blocked or ended, or this was no moment to stop it */
    OUTCOME_UNSAFE,  /* stopping it could have disturbed it, or another thread */
    OUTCOME_REFUSED, /* by the kernel */
};

struct paused_thread {
    pid_t tid;
    struct stopped_state state;
    /* Whatever its registers hold. A thread that is blocked keeps nothing in the second kind. */
    uint64_t words[sizeof(struct user_regs_struct) / sizeof(uint64_t)];
    uint64_t vectors[ARCH_VECTOR_WORDS];
};

struct stub_result {
    bool has_found_hooks;
    char failure[256]; /* why the library wasn't loaded, or "" */
    int pool_fd; /* the tracer's, until its next stub, for a pool that wasn't sent; or else -1 */
};

struct tracer_reply {
    enum tracer_request_type type;
    uint32_t serial;
    pid_t tid;
    enum tracer_outcome outcome;
    int cause;            /* the errno, for OUTCOME_REFUSED */
    uint32_t stop_count;  /* how often this has stopped the thread, or is about to */
    uint32_t stack_bytes; /* that follow */
    uint64_t pause_ns;    /* for which the thread was kept from its work */
    struct stopped_state state;
    struct blocked_call call;
    union {
        uint64_t rseq_area; /* of a held thread, or 0 */
        struct stub_result stub;
        struct child_end end; /* of the command */
    };
};

#endif
