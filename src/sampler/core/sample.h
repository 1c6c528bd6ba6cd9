/* What a sampler delivers, and the functions that receive it. */
#ifndef DPROF_SAMPLER_CORE_SAMPLE_H
#define DPROF_SAMPLER_CORE_SAMPLE_H

#include "target/target.h"
#include "unwind/unwinder.h"

#define MARKER_KERNEL "[kernel]"
#define MARKER_UNSAMPLED "[unsampled]"
#define MARKER_DPROF "[dprof]"
#define MARKER_UNKNOWN "[unknown]"

struct wait_site;

struct sample {
    struct thread *thread;           /* NULL in a CPU sample that stands for many brief threads */
    const struct code_frame *frames; /* innermost first */
    size_t frame_count;
    const char *leaf_marker; /* if set, one more frame inside the rest */
    bool is_whole;
    uint64_t weight_ns;
};

struct traced_call {
    struct thread *thread;
    const char *name;       /* a constant */
    struct wait_site *site; /* its stack */
    bool has_own_stack;     /* and not that of a like call */
    uint64_t time_ns;       /* since it was last delivered, while in progress */
    uint64_t duration_ns;
    bool is_over;
    /* Once it is: */
    int64_t result;
    const char *descriptor; /* if it used one, and I/O is traced: its name */
    const char *source;     /* likewise, if it copied to that descriptor from another */
    uint64_t preempted_ns;  /* of its duration, likewise */
};

struct sample_sink {
    /* It comes before anything that has a time. */
    void (*started)(void *context, uint64_t time_ns);
    void (*sample)(void *context, const struct sample *sample);
    /* More CPU time for the thread's last sample. */
    void (*extend_sample)(void *context, struct thread *thread, uint64_t time_ns);
    /* CPU time that is known to have been used, but has no stack. A NULL thread stands for many
     * that each ran briefly. */
    void (*charge)(void *context, struct thread *thread, const char *marker, uint64_t time_ns);
    void (*lost)(void *context, uint64_t count, uint64_t time_ns);
    void (*renamed)(void *context, struct thread *thread);
    void (*ended)(void *context, struct thread *thread, uint64_t time_ns);
    void (*switched)(void *context, struct thread *thread, uint64_t count);
    /* Time off a CPU. With `is_delay`, the thread had been woken there, and waited for a CPU. */
    void (*wait)(void *context, struct thread *thread, struct wait_site *site, bool is_delay,
                 uint64_t time_ns);
    /* Time of the waits at `waiter` that the thread ended, with the stack of `site`. Unless
     * `own_wait` is NULL, it is the part of that time which the thread itself spent waiting there.
     */
    void (*blame)(void *context, struct thread *thread, struct wait_site *site,
                  struct wait_site *waiter, struct wait_site *own_wait, uint64_t time_ns);
    /* From one time to the other, the thread waited for a lock that `owner` held. */
    void (*held_up)(void *context, struct thread *thread, struct wait_site *site,
                    struct thread *owner, bool is_deadlock, uint64_t from_ns, uint64_t to_ns);
    void (*call)(void *context, const struct traced_call *call);
    /* Either a count, or why some threads' calls are not seen at all. */
    void (*calls_lost)(void *context, uint64_t count, const char *reason);
    /* Page faults, of which that one was sampled. Without a sample, their stacks are unknown. */
    void (*fault)(void *context, const struct sample *sample, uint64_t address, uint64_t count);
    void (*notice)(void *context, const char *notice);
    void *context;
    size_t thread_bytes; /* of the receiver's own state of each thread, in THREAD_SLOT_SINK */
};

#endif
