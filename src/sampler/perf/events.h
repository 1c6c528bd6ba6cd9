/* The perf events on a target, and the rings that they write to.
 *
 * A thread gets a set of events, one for each CPU, which its later threads and children inherit.
 * A thread that starts while dprof is attaching can therefore carry two sets. Sets are numbered,
 * and only the samples of a thread's newest set count. Changing the rate or the stack size means
 * opening new sets, because inherited events ignore changes to their parent. */
#ifndef DPROF_SAMPLER_PERF_EVENTS_H
#define DPROF_SAMPLER_PERF_EVENTS_H

#include "sampler/perf/cpu_list.h"
#include "sampler/perf/periods.h"
#include "sampler/perf/ring.h"
#include "target/target.h"

enum {
    PERF_MAX_STACK_BYTES = 63 * 1024, /* a record's size must fit in 16 bits */
    PERF_MIN_HZ = 19,
    PERF_MAX_KERNEL_FRAMES = 64,
    PERF_RESERVED_FDS = 64, /* for /proc and output; each module may take two more */
};

#define PERF_SAMPLE_FIELDS                                                                         \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

typedef VEC(int) event_fds;

struct perf_totals {
    uint64_t time_ns; /* on a CPU, by every thread that has or had the events */
    uint64_t lost;
};

struct perf_events {
    /* What the next sets are opened with: */
    unsigned frequency_hz;
    uint32_t stack_bytes;

    bool sees_kernel;
    bool counts_lost; /* Linux 6.0 and later */
    VEC(struct perf_ring) rings;
    struct cpu_list cpus; /* that have a ring, or were refused one */
    event_fds fds;        /* of the present sets */
    struct perf_periods periods;
    size_t extra_fd_count; /* of dummy events and bursts */
    size_t module_count;   /* as of the last attach, as is the next */
    size_t kept_fd_count;
    uint32_t set_count;
    uint32_t generation;
    int open_errno; /* the errno for which a thread was last left uncovered, or 0 */
    pid_t failed_pid;
};

/* Finds what the kernel allows, and maps the rings. It may lower the rate and the stack size. */
bool perf_events_init(struct perf_events *events, unsigned frequency_hz, struct error *error);
void perf_events_free(struct perf_events *events);
/* Maps rings for the CPUs that are new in the list. The sets cover them from the next attach. */
bool perf_events_add_cpus(struct perf_events *events, const struct cpu_list *cpus,
                          struct error *error);
/* The highest rate that the kernel won't throttle. */
unsigned perf_events_highest_hz(void);

/* For other events than the sets'. The description is of one that is off and isn't inherited. */
struct perf_event_attr perf_events_describe(const struct perf_events *events);
bool perf_events_can_spare(const struct perf_events *events, size_t fd_count);
/* Both return a descriptor, or -1 with the cause in errno. */
int perf_events_open(struct perf_event_attr *attributes, pid_t tid, int cpu);
int perf_events_open_on_ring(struct perf_event_attr *attributes, pid_t tid,
                             const struct perf_ring *ring, uint64_t *id);
void perf_events_switch(const event_fds *fds, bool is_on);
struct perf_totals perf_events_read(const event_fds *fds);

/* Returns 0 if the thread could have events, or else an errno. */
int perf_events_probe(const struct perf_events *events, pid_t tid);
/* Replaces the sets with new ones on every thread of the target and its descendants. Threads that
 * get none are marked as uncovered. Returns false if events were off for a moment in between. */
bool perf_events_attach(struct perf_events *events, struct target *target, bool waits_for_exec);
/* For a thread that starts others. The dummy event keeps its sampling periods its own. It is opened
 * only if a descriptor is to spare. */
void perf_events_open_dummy(struct perf_events *events, struct thread *thread);
void perf_events_close_dummy(struct perf_events *events, struct thread *thread);

/* The nominal one. */
uint64_t perf_events_period_ns(const struct perf_events *events);
/* How long one busy CPU takes to fill its ring. */
uint64_t perf_events_fill_time_ns(const struct perf_events *events);
size_t perf_events_sample_bytes(const struct perf_events *events);

#endif
