/* Samples the stacks of running processes, through perf events or ptrace.
 *
 * A sampler is created on one thread and then run, to its end, on one other thread. Times are on
 * the monotonic clock. */
#ifndef DPROF_SAMPLER_SAMPLER_H
#define DPROF_SAMPLER_SAMPLER_H

#include "sampler/offcpu/wait_reason.h"
#include "target/lineage.h"
#include "target/target.h"
#include "tracer/tracer.h"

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
#define MARKER_DPROF "[dprof]"
#define MARKER_UNKNOWN "[unknown]"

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
};

struct sampler_config {
    enum sampler_backend backend;
    unsigned frequency_hz; /* 0 for the back end's default */
    struct tracer *tracer; /* started; it must outlive the sampler */
    const pid_t *pids;
    size_t pid_count;
    bool samples_waits;
    bool is_launched; /* the one process is the command, and waits to call exec */
};

enum sampler_status {
    SAMPLER_ON_TIME,
    SAMPLER_WOKEN, /* the wake descriptor is readable */
    SAMPLER_GAP,   /* dprof was held up, and the time since the last call can't be told apart */
    SAMPLER_ENDED, /* every process has exited */
};

struct sampler;

struct sampler_ops {
    const char *name;
    bool follows_mappings; /* otherwise they have to be read again now and then */
    /* Delivers the samples up to the deadline. */
    enum sampler_status (*run_until)(struct sampler *sampler, uint64_t deadline_ns, int wake_fd);
    /* Delivers what is due, and then leaves the target alone, or takes it up again. While it is
     * paused, `run_until` only follows which threads there are. */
    void (*pause)(struct sampler *sampler);
    void (*resume)(struct sampler *sampler);
    /* Stops sampling, and delivers what is left. */
    void (*finish)(struct sampler *sampler);
    void (*destroy)(struct sampler *sampler);
};

/* Other work for the sampler's thread. `run` returns when it is next due. */
struct sampler_timer {
    uint64_t (*run)(void *context);
    void *context;
    uint64_t due_ns;
};

struct sampler {
    const struct sampler_ops *ops;
    void *backend;
    struct sample_sink sink;
    struct sample_sink unpaused_sink;
    bool is_paused;
    struct target target;
    struct lineage lineage;
    struct tracer *tracer;
    struct offcpu_sampler *offcpu;
    struct sampler_timer timer;
    void (*before_thread_ends)(void *context); /* may be NULL */
    void *ending_context;
    /* It may be NULL, and is called only where mappings are followed. */
    void (*on_thread_end)(void *context, const struct thread *thread);
    void *end_context;
    /* It may be NULL. Where mappings are followed, it is called again for the record of an exec. */
    void (*on_rename)(void *context, const struct thread *thread, bool is_exec);
    void *rename_context;
    pid_t launched_pid;     /* or 0 */
    bool has_command_ended; /* its descendants are still followed */
    pid_t last_survivor;    /* of those, the one that ended last */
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
/* Nothing is measured in between. With `discards`, nor is anything that came before. */
void sampler_pause(struct sampler *sampler, bool discards);
void sampler_resume(struct sampler *sampler);
/* Delivers the waits and switches up to the end of a tick. */
void sampler_flush(struct sampler *sampler, uint64_t end_ns, bool is_final);
/* Whether the process is the last of those that have outlived a launched command. */
bool sampler_ends_with(const struct sampler *sampler, pid_t pid);
size_t sampler_count_uncovered(const struct sampler *sampler);

#endif
