/* What a sampler delivers, and the functions that receive it. */
#ifndef DPROF_SAMPLER_CORE_SAMPLE_H
#define DPROF_SAMPLER_CORE_SAMPLE_H

#include "target/target.h"
#include "unwind/unwinder.h"

#define MARKER_KERNEL "[kernel]"
#define MARKER_UNSAMPLED "[unsampled]"
#define MARKER_DPROF "[dprof]"
#define MARKER_UNKNOWN "[unknown]"

enum wait_kind {
    WAIT_UNKNOWN,
    WAIT_CPU,
    WAIT_SLEEP, /* for work, a timer, a signal, a child or another thread */
    WAIT_DISK,  /* uninterruptibly */
    WAIT_IO,
    WAIT_LOCK,
    WAIT_STOPPED,
};

struct sample {
    struct thread *thread;           /* NULL in a CPU sample that stands for many brief threads */
    const struct code_frame *frames; /* innermost first */
    size_t frame_count;
    const char *leaf_marker; /* if set, one more frame inside the rest */
    bool is_whole;
    uint64_t weight_ns;
};

struct sample_sink {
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
    /* Time off a CPU, with the sample's weight. */
    void (*wait)(void *context, const struct sample *sample, enum wait_kind kind,
                 const char *subject);
    /* The same for a wait that goes on, and then more time for that. The second fails if the
     * receiver has forgotten the wait. */
    void (*begin_wait)(void *context, const struct sample *sample, enum wait_kind kind,
                       const char *subject);
    bool (*extend_wait)(void *context, struct thread *thread, uint64_t time_ns);
    void (*notice)(void *context, const char *notice);
    void *context;
    size_t thread_bytes; /* of the receiver's own state of each thread, in THREAD_SLOT_SINK */
};

#endif
