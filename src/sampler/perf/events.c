#include "sampler/perf/events.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/sampled_registers.h"
#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/system.h"
#include "sampler/perf/errors.h"
#include "sampler/perf/thread.h"

enum {
    SHORT_STACK_BYTES = 32 * 1024,
    SAMPLE_OVERHEAD_BYTES = 800,
    MIN_RING_BYTES = 64 * 1024,
    USUAL_RING_BYTES = 8 << 20,
    ALLOWED_RING_BYTES = 512 * 1024, /* what any user gets for each CPU */
    MAX_RING_BYTES = 16 << 20,
    SPARE_RING_BYTES = 256 * 1024, /* for each CPU, for the other kinds of event */
    ALL_RINGS_BYTES = 64 << 20,
    FAST_RATE_HZ = 2000,
    ATTACH_ROUNDS = 3,
    FORMAT_LOST = 1 << 4, /* PERF_FORMAT_LOST, which older headers lack */
};

#define MIN_FILL_TIME_NS (8 * NS_PER_MS)
#define ROOMY_FILL_TIME_NS (100 * NS_PER_MS)

uint64_t perf_events_period_ns(const struct perf_events *events)
{
    return NS_PER_S / events->frequency_hz;
}

size_t perf_events_sample_bytes(const struct perf_events *events)
{
    return events->stack_bytes + SAMPLE_OVERHEAD_BYTES;
}

uint64_t perf_events_fill_time_ns(const struct perf_events *events)
{
    return events->rings.items[0].size_bytes / perf_events_sample_bytes(events) *
           perf_events_period_ns(events);
}

struct perf_event_attr perf_events_describe(const struct perf_events *events)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = perf_events_period_ns(events),
        .sample_type = PERF_SAMPLE_FIELDS,
        .sample_regs_user = arch_perf_register_mask(),
        .sample_stack_user = events->stack_bytes,
        .read_format = events->counts_lost ? FORMAT_LOST : 0,
        .exclude_kernel = !events->sees_kernel,
        .exclude_hv = 1,
        .exclude_callchain_kernel = !events->sees_kernel,
        .exclude_callchain_user = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
        .disabled = 1,
    };
}

int perf_events_open(struct perf_event_attr *attributes, pid_t tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int perf_events_open_on_ring(struct perf_event_attr *attributes, pid_t tid,
                             const struct perf_ring *ring, uint64_t *id)
{
    int fd = perf_events_open(attributes, tid, ring->cpu);

    if (fd < 0 || (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0 &&
                   ioctl(fd, PERF_EVENT_IOC_ID, id) == 0))
        return fd;

    int cause = errno;

    close(fd);
    errno = cause;
    return -1;
}

/* The kernel throttles within each timer tick, so the full limit is out of reach. */
unsigned perf_events_highest_hz(void)
{
    long limit_hz;

    return procfs_read_setting("kernel/perf_event_max_sample_rate", &limit_hz) &&
                   limit_hz >= 2L * PERF_MIN_HZ
               ? (unsigned)(limit_hz / 2)
               : NS_PER_S;
}

/* Asks for less until the kernel agrees. */
static int open_ring_owner(struct perf_events *events, int cpu)
{
    for (;;) {
        struct perf_event_attr attributes = perf_events_describe(events);

        /* dprof drains by the clock, so the kernel need hardly ever wake anyone. */
        attributes.watermark = 1;
        attributes.wakeup_watermark = UINT32_MAX;

        int fd = perf_events_open(&attributes, 0, cpu);

        if (events->rings.count)
            return fd;
        if (fd < 0 && errno == EINVAL && events->counts_lost)
            events->counts_lost = false;
        else if (fd < 0 && (errno == EACCES || errno == EPERM) && events->sees_kernel)
            events->sees_kernel = false;
        else
            return fd;
    }
}

/* A container's list can also name CPUs that the machine doesn't have. */
static bool open_ring_owners(struct perf_events *events, const struct cpu_list *cpus,
                             struct error *error)
{
    for (int cpu = 0; cpu < CPU_LIST_MAX; cpu++) {
        if (!cpu_list_has(cpus, cpu) || cpu_list_has(&events->cpus, cpu))
            continue;

        int fd = open_ring_owner(events, cpu);

        if (fd >= 0)
            vec_push(&events->rings, (struct perf_ring){.cpu = cpu, .fd = fd});
        else if (!events->rings.count || (errno != EINVAL && errno != ENODEV))
            return perf_explain_error(errno, 0, error);
    }
    return true;
}

static bool has_spare_room(struct perf_events *events)
{
    struct perf_ring probe = {.fd = open_ring_owner(events, events->rings.items[0].cpu)};
    size_t size_bytes = SPARE_RING_BYTES;

    while (size_bytes * 2 <= SPARE_RING_BYTES * events->rings.count)
        size_bytes *= 2;

    bool has_room = probe.fd < 0 || perf_ring_map(&probe, size_bytes);

    perf_ring_unmap(&probe);
    io_close(&probe.fd);
    return has_room;
}

/* Large rings must not take all of a user's locked memory. */
static bool map_rings(struct perf_events *events, size_t size_bytes)
{
    size_t mapped = 0;

    while (mapped < events->rings.count && perf_ring_map(&events->rings.items[mapped], size_bytes))
        mapped++;
    if (mapped == events->rings.count &&
        (size_bytes <= ALLOWED_RING_BYTES || has_spare_room(events)))
        return true;
    while (mapped)
        perf_ring_unmap(&events->rings.items[--mapped]);
    return false;
}

/* Enough for a quarter of a second, within bounds. */
static size_t wanted_ring_bytes(const struct perf_events *events)
{
    size_t size_bytes = events->frequency_hz > FAST_RATE_HZ ? MAX_RING_BYTES : USUAL_RING_BYTES;

    while (size_bytes > ALLOWED_RING_BYTES &&
           (size_bytes * events->rings.count > ALL_RINGS_BYTES ||
            size_bytes / 2 >= (size_t)events->frequency_hz * PERF_MAX_STACK_BYTES / 4))
        size_bytes /= 2;
    return size_bytes;
}

bool perf_events_init(struct perf_events *events, unsigned frequency_hz, struct error *error)
{
    *events = (struct perf_events){.frequency_hz = frequency_hz,
                                   .stack_bytes = PERF_MAX_STACK_BYTES,
                                   .sees_kernel = true,
                                   .counts_lost = true};

    struct cpu_list cpus = {0};

    cpu_list_add_usual(&cpus);
    if (!open_ring_owners(events, &cpus, error))
        return false;
    events->cpus = cpus;

    size_t size_bytes = wanted_ring_bytes(events);

    while (!map_rings(events, size_bytes)) {
        size_bytes /= 2;
        if (size_bytes < MIN_RING_BYTES)
            return perf_explain_locked_memory(error);
    }
    /* The kernel copies only as much stack as there is, but charges the ring for all that was
     * asked. Where room is short, stacks start smaller and grow when one is cut. */
    if (perf_events_fill_time_ns(events) < ROOMY_FILL_TIME_NS)
        events->stack_bytes = (uint32_t)MIN(SHORT_STACK_BYTES, size_bytes / 4);
    while (perf_events_fill_time_ns(events) < MIN_FILL_TIME_NS)
        events->frequency_hz /= 2;
    return true;
}

static bool map_late_ring(struct perf_ring *ring, size_t size_bytes)
{
    while (size_bytes >= MIN_RING_BYTES && !perf_ring_map(ring, size_bytes))
        size_bytes /= 2;
    return ring->control != NULL;
}

bool perf_events_add_cpus(struct perf_events *events, const struct cpu_list *cpus,
                          struct error *error)
{
    size_t old_count = events->rings.count;
    bool has_all = open_ring_owners(events, cpus, error);

    events->cpus = *cpus;
    for (size_t i = events->rings.count; i-- > old_count;) {
        if (map_late_ring(&events->rings.items[i], events->rings.items[0].size_bytes))
            continue;
        perf_explain_locked_memory(error);
        has_all = false;
        close(events->rings.items[i].fd);
        events->rings.items[i] = events->rings.items[--events->rings.count];
    }
    return has_all;
}

static void close_fds(struct perf_events *events, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        close(events->fds.items[i]);
    if (first < end)
        memmove(events->fds.items + first, events->fds.items + end,
                (events->fds.count - end) * sizeof *events->fds.items);
    events->fds.count -= end - first;
}

void perf_events_free(struct perf_events *events)
{
    close_fds(events, 0, events->fds.count);
    for (size_t i = 0; i < events->rings.count; i++) {
        perf_ring_unmap(&events->rings.items[i]);
        io_close(&events->rings.items[i].fd);
    }
    vec_free(&events->rings);
    vec_free(&events->fds);
    perf_periods_free(&events->periods);
}

static size_t fd_budget(const struct perf_events *events)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);

    size_t reserved = MIN(PERF_RESERVED_FDS + 2 * events->module_count, limit.rlim_cur / 2) +
                      events->rings.count + events->extra_fd_count + events->kept_fd_count;

    return limit.rlim_cur > reserved ? limit.rlim_cur - reserved : 0;
}

bool perf_events_can_spare(const struct perf_events *events, size_t fd_count)
{
    return events->fds.count + fd_count <= fd_budget(events);
}

int perf_events_probe(const struct perf_events *events, pid_t tid)
{
    struct perf_event_attr attributes = perf_events_describe(events);
    int fd = perf_events_open(&attributes, tid, events->rings.items[0].cpu);
    int cause = fd < 0 ? errno : 0;

    io_close(&fd);
    return cause;
}

/* Returns 0, or the errno that prevented it. */
static int open_set(struct perf_events *events, pid_t tid, bool waits_for_exec)
{
    struct perf_event_attr attributes = perf_events_describe(events);
    size_t first = events->fds.count;
    uint32_t set = ++events->set_count;

    if (!perf_events_can_spare(events, events->rings.count))
        return EMFILE;
    attributes.inherit = attributes.task = attributes.comm = attributes.comm_exec = 1;
    attributes.mmap = attributes.mmap2 = 1;
    attributes.disabled = attributes.enable_on_exec = waits_for_exec;
    for (size_t i = 0; i < events->rings.count; i++) {
        uint32_t period_ns = perf_periods_draw(&events->periods, perf_events_period_ns(events));
        uint64_t id = 0;

        attributes.sample_period = period_ns;

        int fd = perf_events_open_on_ring(&attributes, tid, &events->rings.items[i], &id);

        if (fd < 0) {
            int cause = errno;

            close_fds(events, first, events->fds.count);
            perf_periods_retire(&events->periods, set, set);
            return cause;
        }
        vec_push(&events->fds, fd);
        perf_periods_add(&events->periods, id,
                         (struct event_origin){.set = set, .fd = fd, .period_ns = period_ns});
    }
    return 0;
}

/* The kernel swaps the events of a thread and its child at a context switch if they have the same
 * ones, and the thread's part-used period then ends with the child. One event that isn't inherited
 * makes them differ. */
void perf_events_open_dummy(struct perf_events *events, struct thread *thread)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_DUMMY,
                                         .disabled = 1,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};

    if (perf_thread(thread)->has_tried_dummy || !perf_events_can_spare(events, 1))
        return;
    perf_thread(thread)->has_tried_dummy = true;

    int fd = perf_events_open(&attributes, thread->tid, -1);

    perf_thread(thread)->dummy_fd = MAX(fd, 0);
    events->extra_fd_count += fd > 0;
}

void perf_events_close_dummy(struct perf_events *events, struct thread *thread)
{
    if (!perf_thread(thread)->dummy_fd)
        return;
    close(perf_thread(thread)->dummy_fd);
    perf_thread(thread)->dummy_fd = 0;
    events->extra_fd_count--;
}

struct candidate {
    uint64_t order;
    struct thread *thread;
};

/* When descriptors run short, they go to first threads, which start most others, then to running
 * threads, and then by time used. */
static uint64_t order_of(const struct thread *thread)
{
    struct task_stat stat = {0};
    struct run_time time = {0};

    if (thread->tid == thread->process->pid)
        return 0;
    procfs_read_stat(thread->process->pid, thread->tid, &stat);
    procfs_read_run_time(thread->process->pid, thread->tid, &time);
    return (stat.state == 'R' ? UINT64_MAX / 2 : UINT64_MAX) - time.run_ns;
}

/* Returns whether any thread was new to this generation. */
static bool attach_round(struct perf_events *events, struct target *target, bool waits_for_exec)
{
    bool is_short =
        events->fds.count + target->threads.count * events->rings.count > fd_budget(events);
    AUTO_FREE VEC(struct candidate) candidates = {0};

    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];

        if (perf_thread(thread)->generation != events->generation)
            vec_push(&candidates, (struct candidate){is_short ? order_of(thread) : i, thread});
    }
    vec_sort(&candidates, vec_compare_leading_key);
    for (size_t i = 0; i < candidates.count; i++) {
        struct thread *thread = candidates.items[i].thread;
        int cause = open_set(events, thread->tid, waits_for_exec);

        perf_thread(thread)->generation = events->generation;
        thread_account(thread)->is_uncovered = cause != 0;
        if (!cause && thread->tid == thread->process->pid)
            perf_events_open_dummy(events, thread);
        if (cause && (cause != ESRCH || !events->open_errno)) {
            events->open_errno = cause;
            events->failed_pid = thread->process->pid;
        }
    }

    return candidates.count > 0;
}

bool perf_events_attach(struct perf_events *events, struct target *target, bool waits_for_exec)
{
    events->module_count = target->modules.modules.count;
    events->kept_fd_count = target->kept_fd_count;

    size_t old_count = events->fds.count;
    bool overlaps = old_count + target->threads.count * events->rings.count <= fd_budget(events);

    if (!overlaps) {
        close_fds(events, 0, old_count);
        old_count = 0;
    }
    perf_periods_retire(&events->periods, 0, events->set_count);
    events->generation++;
    events->open_errno = 0;
    /* A thread that starts during a round may or may not inherit, so it gets a set in the next. */
    for (int round = 0; round < ATTACH_ROUNDS; round++) {
        if (!waits_for_exec)
            target_refresh(target);
        if (!attach_round(events, target, waits_for_exec))
            break;
    }
    close_fds(events, 0, old_count);
    return overlaps;
}

void perf_events_switch(const event_fds *fds, bool is_on)
{
    for (size_t i = 0; i < fds->count; i++)
        ioctl(fds->items[i], is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct perf_totals perf_events_read(const event_fds *fds)
{
    struct perf_totals totals = {0};

    for (size_t i = 0; i < fds->count; i++) {
        uint64_t values[2] = {0};

        if (read(fds->items[i], values, sizeof values) > 0) {
            totals.time_ns += values[0];
            totals.lost += values[1];
        }
    }
    return totals;
}
