/* The ptrace back end's state of a thread, and of its process. */
#ifndef DPROF_SAMPLER_PTRACE_THREAD_H
#define DPROF_SAMPLER_PTRACE_THREAD_H

#include "sampler/backend/cpu_account.h"

struct ptrace_thread {
    uint64_t visited_ns; /* the start of the last round that polled it */
    uint64_t checked_ns; /* when its stat line was last read */

    /* For accounting.h. Its clocks at the last poll: */
    struct run_time time;
    uint64_t system_ns;
    /* How they have moved since the poll before, and lately: */
    uint64_t gained_ns;
    uint64_t waited_ns;
    struct run_time recent;

    uint64_t credit_ns;  /* what its next sample may weigh */
    uint64_t make_up_ns; /* what its last one gains if that burst proves to have been short */
    uint64_t voluntary_switches; /* as in struct task_status, when last read, and the stops since */
    uint64_t left_ns;            /* the user time that no sample had taken by then */
    bool has_not_slept;          /* between that reading and the one before */
    bool is_new;                 /* it started during the recording */
    bool was_in_call;            /* at its last sample */
    uint64_t escaped_ns; /* the weight of a sample that was due, if the thread ended before it */
    uint32_t poll_count; /* of the rounds that have read its clocks */

    /* For captures.h: */
    uint32_t stack_bytes;
    uint32_t failure_count; /* in a row */
    bool is_requested;      /* of the tracer, which has yet to answer */
    /* Its last sample outside a system call: */
    struct code_frame user_frame;
    size_t user_depth;
    uint64_t user_callers_hash;
};

struct ptrace_process {
    uint64_t system_ns;    /* the part of its account's total in the kernel */
    uint64_t explained_ns; /* of its threads' time: recorded, or from before the start */
    ino_t program_inode;   /* of the program that was last checked for a sanitizer */
    bool has_leak_checker;
};

static inline struct ptrace_thread *ptrace_thread(const struct thread *thread)
{
    return thread->slots[THREAD_SLOT_BACKEND];
}

static inline struct ptrace_process *ptrace_process(const struct process *process)
{
    return process->slots[PROCESS_SLOT_BACKEND];
}

#endif
