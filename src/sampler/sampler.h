/* Samples the stacks of running processes, through perf events or ptrace.
 *
 * A sampler is created on one thread and then run, to its end, on one other thread; that one
 * must have SIGCHLD blocked, as must every other. Times are on the monotonic clock. */
#ifndef DPROF_SAMPLER_SAMPLER_H
#define DPROF_SAMPLER_SAMPLER_H

#include "sampler/target.h"

enum sampler_backend {
    BACKEND_AUTO,
    BACKEND_PERF,
    BACKEND_PTRACE,
};

enum {
    SAMPLER_MAX_FRAMES = 4000,
    SAMPLER_MAX_HZ = 20000,
};

#define MARKER_KERNEL "[kernel]"
#define MARKER_UNSAMPLED "[unsampled]"
#define MARKER_UNKNOWN "[unknown]"

struct sample {
    struct thread *thread;
    const struct code_frame *frames; /* innermost first */
    size_t frame_count;
    const char *leaf_marker; /* if set, one more frame inside the rest */
    bool is_whole;
    uint64_t weight_ns;
};

struct sample_sink {
    void (*sample)(void *context, const struct sample *sample);
    /* CPU time that is known to have been used, but has no stack. A NULL thread stands for many
     * that each ran briefly. */
    void (*charge)(void *context, struct thread *thread, const char *marker, uint64_t time_ns);
    void (*lost)(void *context, uint64_t count, uint64_t time_ns);
    void (*renamed)(void *context, struct thread *thread);
    void (*notice)(void *context, const char *notice);
    void *context;
};

struct sampler_config {
    enum sampler_backend backend;
    unsigned frequency_hz; /* 0 for the back end's default */
    const pid_t *pids;
    size_t pid_count;
    bool is_launched; /* the one process is dprof's child, and waits to call exec */
};

enum sampler_status {
    SAMPLER_ON_TIME,
    SAMPLER_WOKEN, /* the wake descriptor is readable */
    SAMPLER_GAP,   /* dprof was held up, and the time since the last call can't be told apart */
    SAMPLER_ENDED, /* the launched command, or every process, has exited */
};

struct sampler;

struct sampler_ops {
    const char *name;
    /* Delivers the samples up to the deadline. No thread is stopped when it returns. */
    enum sampler_status (*run_until)(struct sampler *sampler, uint64_t deadline_ns, int wake_fd);
    /* Stops sampling, and delivers what is left. */
    void (*finish)(struct sampler *sampler);
    void (*destroy)(struct sampler *sampler);
};

struct sampler {
    const struct sampler_ops *ops;
    void *backend;
    struct sample_sink sink;
    struct target target;
    pid_t launched_pid; /* or 0 */
    unsigned frequency_hz;
    uint64_t start_ns;
    uint64_t end_ns; /* of the last exit that was seen */

    uint64_t load_since_ns;
    uint64_t load_cpu_ns;
    struct stepper *stepper;
    struct code_frame frames[SAMPLER_MAX_FRAMES];
};

/* Starts sampling. Under BACKEND_AUTO it falls back to ptrace, and gives notice of why. */
struct sampler *sampler_create(const struct sampler_config *config, const struct sample_sink *sink,
                               struct error *error);
void sampler_destroy(struct sampler *sampler);
size_t sampler_count_uncovered(const struct sampler *sampler);

#endif
