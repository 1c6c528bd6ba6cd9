/* The state of a sampler, which its back end and its off-CPU sampler share. */
#ifndef DPROF_SAMPLER_CORE_STATE_H
#define DPROF_SAMPLER_CORE_STATE_H

#include "base/clock.h"
#include "sampler/core/detour_pc.h"
#include "sampler/core/wait_site.h"
#include "target/lineage.h"
#include "tracer/tracer.h"

/* A longer delay means that dprof was held up. */
#define SAMPLER_GAP_NS (300 * NS_PER_MS)

enum sampler_backend {
    BACKEND_AUTO,
    BACKEND_PERF,
    BACKEND_PTRACE,
};

enum {
    SAMPLER_MAX_FRAMES = 4000,
    SAMPLER_MAX_HZ = 20000,
};

/* Who owns each of the target's slots. Each owner declares the contents in its own folder. */
enum {
    THREAD_SLOT_ACCOUNT,
    THREAD_SLOT_BACKEND,
    THREAD_SLOT_FAULTS,
    THREAD_SLOT_OFFCPU,
    THREAD_SLOT_SINK,
    THREAD_SLOT_COUNT,
};
enum {
    PROCESS_SLOT_ACCOUNT,
    PROCESS_SLOT_BACKEND,
    PROCESS_SLOT_COMMAND,
    PROCESS_SLOT_COUNT,
};

_Static_assert(THREAD_SLOT_COUNT <= (int)TARGET_SLOTS && PROCESS_SLOT_COUNT <= (int)TARGET_SLOTS,
               "the target has enough slots");

struct sampler_config {
    enum sampler_backend backend;
    unsigned frequency_hz; /* 0 for the back end's default */
    struct tracer *tracer; /* started; it must outlive the sampler */
    const pid_t *pids;
    size_t pid_count;
    bool samples_waits;
    bool traces_calls;
    bool is_launched; /* the one process is the command, and waits to call exec */
};

enum sampler_status {
    SAMPLER_ON_TIME,
    SAMPLER_WOKEN, /* the wake descriptor is readable */
    SAMPLER_GAP,   /* dprof was held up, and the time since the last call can't be told apart */
    SAMPLER_ENDED, /* every process has exited */
};

/* Other work for the sampler's thread. `run` returns when it is next due. */
struct sampler_timer {
    uint64_t (*run)(void *context);
    void *context;
    uint64_t due_ns;
};

struct sampler {
    const struct backend_ops *ops;
    void *backend; /* its private state */
    const char *backend_name;
    bool follows_mappings; /* otherwise they have to be read again now and then */
    struct sample_sink sink;
    bool is_paused;
    bool is_muted; /* CPU time is accounted for, but not delivered */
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
    pid_t launched_pid;                              /* or 0 */
    bool has_command_ended;                          /* its descendants are still followed */
    pid_t last_survivor;                             /* of those, the one that ended last */
    char autoreaping_parent[PROCFS_NAME_BYTES + 16]; /* as in cpu_account.h, or empty */
    bool samples_waits;
    bool has_switch_records; /* at present */
    bool orders_samples;     /* CPU samples are handled in order with those */
    bool traces_calls;
    bool traces_io;             /* its user sets that, for the traced calls on descriptors */
    const char *lack_of_wakers; /* why they can't be seen, as a clause; or NULL */
    bool samples_faults;
    const char *lack_of_faults; /* why some or all page faults can't be sampled, likewise */
    unsigned frequency_hz;
    uint64_t start_ns;
    uint64_t end_ns; /* of the last exit that was seen */

    uint64_t load_since_ns;
    uint64_t load_cpu_ns;

    /* For stack_walk.h: */
    struct detour_memory detours;
    bool has_reported_frame_pointers;
    bool is_through_hook; /* in the last stack, a hook called the innermost module */
    struct code_frame frames[SAMPLER_MAX_FRAMES];
};

void sampler_notice(struct sampler *sampler, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
