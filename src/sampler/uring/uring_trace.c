#include "sampler/uring/uring_trace.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "abi/uring.h"
#include "arch/sampled_registers.h"
#include "base/os/io.h"
#include "procfs/files.h"
#include "sampler/core/stack_walk.h"
#include "sampler/perf/events.h"
#include "sampler/perf/ring.h"
#include "sampler/tracepoints/tracepoint.h"

enum {
    STACK_HZ = 499,
    STACK_BYTES = 32 * 1024,
    MAX_RING_BYTES = 4 << 20,
    MIN_RING_BYTES = 256 * 1024,
    ALL_RINGS_BYTES = 64 << 20,
    MAX_SEARCHED_FDS = 256,
};

enum {
    FIELD_RING,
    FIELD_REQUEST,
    FIELD_TAG,
    FIELD_VALUE,
    FIELD_FLAGS,
};

struct raw_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time_ns;
    uint32_t size_bytes;
    uint8_t bytes[]; /* the tracepoint's, which start with its id; then any registers and stack */
};

struct uring_trace {
    struct sampler *sampler;
    struct uring_sink sink;
    bool is_exact;
    struct tracepoint points[URING_STEP_COUNT];
    VEC(struct perf_ring) requests; /* by CPU, as are the next, which then can't crowd them out */
    VEC(struct perf_ring) stacks;
    VEC(struct pollfd) events;
    uint64_t lost;
    uint64_t spare[PERF_RING_MAX_RECORD_BYTES / sizeof(uint64_t)];
};

static int open_event(struct perf_event_attr attributes, pid_t tid, int cpu)
{
    attributes.size = sizeof attributes;
    attributes.use_clockid = attributes.watermark = 1;
    attributes.clockid = CLOCK_MONOTONIC;
    attributes.wakeup_watermark = UINT32_MAX;
    return perf_events_open(&attributes, tid, cpu);
}

static bool find_points(struct uring_trace *trace)
{
    static const struct {
        const char *name;
        const char *fields[TRACEPOINT_MAX_FIELDS];
    } wanted[] = {{"io_uring/io_uring_submit_req", {"ctx", "req", "user_data", "opcode"}},
                  {"io_uring/io_uring_file_get", {"ctx", "req", "user_data", "fd"}},
                  {"io_uring/io_uring_complete", {"ctx", "req", "user_data", "res", "cflags"}}};
    int root_fd = tracepoint_open_root();
    bool has_all = root_fd >= 0;

    for (size_t i = 0; has_all && i < ARRAY_COUNT(wanted); i++)
        has_all = tracepoint_find(&trace->points[i], root_fd, wanted[i].name, wanted[i].fields) ||
                  (!i && tracepoint_find(trace->points, root_fd, "io_uring/io_uring_submit_sqe",
                                         wanted[i].fields));
    trace->points[URING_HAS_STACK] = trace->points[URING_SUBMITTED];
    io_close(&root_fd);
    return has_all;
}

static bool map_ring(struct perf_ring *ring, size_t size_bytes)
{
    ring->fd = open_event((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                   .config = PERF_COUNT_SW_DUMMY,
                                                   .disabled = 1},
                          0, ring->cpu);
    return ring->fd >= 0 && perf_ring_map(ring, size_bytes);
}

static bool map_rings(struct uring_trace *trace)
{
    int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
    size_t size_bytes = MAX_RING_BYTES;

    while (size_bytes > MIN_RING_BYTES && size_bytes * 2 * (size_t)cpu_count > ALL_RINGS_BYTES)
        size_bytes /= 2;
    for (int cpu = 0; cpu < cpu_count; cpu++) {
        vec_push(&trace->requests, (struct perf_ring){.cpu = cpu, .fd = -1});
        vec_push(&trace->stacks, (struct perf_ring){.cpu = cpu, .fd = -1});
        if (map_ring(&vec_last(&trace->requests), size_bytes) &&
            map_ring(&vec_last(&trace->stacks), size_bytes))
            continue;
        if (errno != ENODEV || vec_last(&trace->requests).fd >= 0)
            return false;
        trace->stacks.count = --trace->requests.count;
    }
    return true;
}

void uring_trace_destroy(struct uring_trace *trace)
{
    if (!trace)
        return;
    trace->sampler->before_thread_ends = NULL;
    for (size_t i = 0; i < trace->events.count; i++)
        close(trace->events.items[i].fd);
    for (size_t i = 0; i < 2 * trace->requests.count; i++) {
        struct perf_ring *ring = &(i % 2 ? trace->stacks.items : trace->requests.items)[i / 2];

        perf_ring_unmap(ring);
        io_close(&ring->fd);
    }
    vec_free(&trace->events);
    vec_free(&trace->requests);
    vec_free(&trace->stacks);
    free(trace);
}

static struct perf_event_attr describe(const struct uring_trace *trace, enum uring_step step)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_TRACEPOINT,
                                         .config = trace->points[step].id,
                                         .sample_period = 1,
                                         .sample_type =
                                             PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
                                         .inherit = 1};

    if (step != URING_HAS_STACK)
        return attributes;
    attributes.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attributes.sample_regs_user = arch_perf_register_mask();
    attributes.sample_stack_user = STACK_BYTES;
    attributes.freq = !trace->is_exact;
    attributes.sample_freq = trace->is_exact ? 1 : STACK_HZ;
    return attributes;
}

/* The first set stays, since closing a tracepoint's last event takes the kernel a long time. */
static void close_ended(struct uring_trace *trace)
{
    poll(trace->events.items, trace->events.count, 0);
    for (size_t i = trace->events.count; i-- > URING_STEP_COUNT;) {
        if (trace->events.items[i].revents & POLLHUP) {
            close(trace->events.items[i].fd);
            trace->events.items[i] = trace->events.items[--trace->events.count];
        }
    }
}

/* Returns 0, or an errno. */
static int attach_thread(struct uring_trace *trace, pid_t tid)
{
    for (size_t i = 0; i < trace->requests.count * URING_STEP_COUNT; i++) {
        enum uring_step step = i % URING_STEP_COUNT;
        const struct perf_ring *ring =
            &(step == URING_HAS_STACK ? trace->stacks.items
                                      : trace->requests.items)[i / URING_STEP_COUNT];
        int fd = open_event(describe(trace, step), tid, ring->cpu);

        if (fd < 0)
            return errno == ESRCH ? 0 : errno;
        vec_push(&trace->events, (struct pollfd){.fd = fd});
        if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
            return errno;
    }
    return 0;
}

/* Half of the descriptors stay for the sampler and the modules. */
bool uring_trace_attach(struct uring_trace *trace, pid_t pid, struct error *error)
{
    AUTO_FREE pid_vec tids = {0};
    int cause = 0;

    close_ended(trace);
    procfs_list_threads(pid, &tids);

    size_t first = trace->events.count;

    if (first + tids.count * trace->requests.count * URING_STEP_COUNT >
        (size_t)sysconf(_SC_OPEN_MAX) / 2)
        cause = EMFILE;
    for (size_t i = 0; !cause && i < tids.count; i++)
        cause = attach_thread(trace, tids.items[i]);
    while (cause && trace->events.count > first)
        close(trace->events.items[--trace->events.count].fd);
    return !cause || error_set(error, "its tracepoints can't be opened (%s)", strerror(cause));
}

static struct uring_event decode(const struct uring_trace *trace, const struct raw_record *record,
                                 enum uring_step step)
{
    uint64_t values[FIELD_FLAGS + 1];

    for (size_t i = 0; i < ARRAY_COUNT(values); i++)
        values[i] = tracepoint_read(&trace->points[step], i, record->bytes, record->size_bytes);
    return (struct uring_event){.time_ns = perf_ring_local_time(record->time_ns),
                                .request = values[FIELD_REQUEST],
                                .key = uring_key(values[FIELD_RING], values[FIELD_TAG]),
                                .step = step,
                                .pid = (pid_t)record->pid,
                                .tid = (pid_t)record->tid,
                                .value = (int32_t)values[FIELD_VALUE],
                                .flags = (uint32_t)values[FIELD_FLAGS]};
}

static void deliver_stack(struct uring_trace *trace, const struct raw_record *record)
{
    struct sampler *sampler = trace->sampler;
    struct thread *thread = target_thread(&sampler->target, (pid_t)record->tid);
    const uint64_t *words = (const uint64_t *)(const void *)(record->bytes + record->size_bytes);

    if (!thread || words[0] == PERF_SAMPLE_REGS_ABI_NONE)
        return;

    struct uring_event event = decode(trace, record, URING_HAS_STACK);
    struct perf_user_state user = perf_ring_decode_user(words);
    struct sample stack = sampler_user_sample(
        sampler, thread, sampler_unwind(sampler, thread, &user.registers, user.stack, 0));

    trace->sink.event(trace->sink.context, &event, &stack);
}

static void deliver_step(struct uring_trace *trace, const struct raw_record *record)
{
    uint16_t id;

    memcpy(&id, record->bytes, sizeof id);
    for (enum uring_step step = 0; step < URING_HAS_STACK; step++) {
        if (trace->points[step].id == id) {
            struct uring_event event = decode(trace, record, step);

            trace->sink.event(trace->sink.context, &event, NULL);
        }
    }
}

static void read_ring(struct uring_trace *trace, struct perf_ring *ring, bool has_stacks)
{
    const struct perf_event_header *header;

    for (perf_ring_refresh(ring); (header = perf_ring_peek(ring)); perf_ring_consume(ring)) {
        if (header->type == PERF_RECORD_SAMPLE)
            (has_stacks ? deliver_stack : deliver_step)(trace,
                                                        perf_ring_record(ring, trace->spare));
        else if (header->type == PERF_RECORD_LOST && !has_stacks)
            trace->lost += perf_ring_word(ring, sizeof *header + sizeof(uint64_t));
    }
}

/* A stack can be unwound only while its thread is known. */
static void read_stacks(void *context)
{
    struct uring_trace *trace = context;

    for (size_t i = 0; i < trace->stacks.count; i++)
        read_ring(trace, &trace->stacks.items[i], true);
}

struct uring_trace *uring_trace_create(struct sampler *sampler, struct uring_sink sink,
                                       bool is_exact, struct error *error)
{
    struct uring_trace *trace = memory_zeroed(1, sizeof *trace);

    trace->sampler = sampler;
    trace->sink = sink;
    trace->is_exact = is_exact;
    if ((find_points(trace) ||
         error_set(error, "its tracepoints can't be found, which needs Linux 5.19 and tracefs")) &&
        (map_rings(trace) || error_set(error, "perf events are refused (%s)", strerror(errno)))) {
        sampler->before_thread_ends = read_stacks;
        sampler->ending_context = trace;
        return trace;
    }
    uring_trace_destroy(trace);
    return NULL;
}

uint64_t uring_trace_read(struct uring_trace *trace)
{
    trace->lost = 0;
    for (size_t i = 0; i < trace->requests.count; i++)
        read_ring(trace, &trace->requests.items[i], false);
    read_stacks(trace);
    return trace->lost;
}

static bool is_ring(void *context, const char *link, const char *name)
{
    (void)context, (void)link;
    return !strcmp(name, "anon_inode:[io_uring]");
}

bool uring_trace_finds_ring(pid_t pid)
{
    return procfs_find_descriptor(pid, MAX_SEARCHED_FDS, is_ring, NULL);
}
