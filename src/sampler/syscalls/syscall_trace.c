#include "sampler/syscalls/syscall_trace.h"

#include <errno.h>
#include <unistd.h>

#include "arch/sampled_registers.h"
#include "base/os/io.h"
#include "sampler/core/stack_walk.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/perf/backend.h"
#include "sampler/syscalls/call_threads.h"
#include "sampler/tracepoints/keeper.h"

enum {
    STREAM_CALLS,
    STREAM_STACKS,
};

enum {
    POINT_ENTER,
    POINT_EXIT,
    POINT_COUNT,
};

enum {
    STACK_HZ = 499,
    STACK_BYTES = 32 * 1024,
    CALL_RING_BYTES = 32 << 20,
    STACK_RING_BYTES = 4 << 20,
    LEAST_RING_BYTES = 256 * 1024,
    LARGEST_CALL_BYTES = 256,
};

#define DRAIN_INTERVAL_NS (10 * NS_PER_MS) /* so that most descriptors are still open */
#define SWEEP_INTERVAL_NS (2 * NS_PER_S)

struct raw_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time_ns;
    uint32_t size_bytes;
    uint8_t bytes[]; /* the tracepoint's, which start with its id; then any registers and stack */
};

struct syscall_trace {
    struct perf_source source;
    struct tracepoint points[POINT_COUNT];
    int keeper_fds[POINT_COUNT];
    event_fds fds;
    struct call_threads threads;
    uint64_t covered_change_count; /* of the target */
    uint64_t next_sweep_ns;
    bool waits_for_exec;
    int cause; /* the errno for which a thread was last left out, or 0 */
};

static bool is_entry(const struct syscall_trace *trace, const struct raw_record *record)
{
    uint16_t id;

    memcpy(&id, record->bytes, sizeof id);
    return id == trace->points[POINT_ENTER].id;
}

/* In either tracepoint, the arguments or the result follow the number. */
static struct call_event decode(const struct syscall_trace *trace, const struct raw_record *record,
                                uint64_t time_ns)
{
    const struct tracepoint *point =
        &trace->points[is_entry(trace, record) ? POINT_ENTER : POINT_EXIT];
    size_t offset = point->fields[0].offset + point->fields[0].size_bytes;
    struct call_event event = {
        .pid = (pid_t)record->pid,
        .tid = (pid_t)record->tid,
        .time_ns = time_ns,
        .number = (int32_t)tracepoint_read(point, 0, record->bytes, record->size_bytes)};

    if (offset < record->size_bytes)
        memcpy(event.arguments, record->bytes + offset,
               MIN(sizeof event.arguments, record->size_bytes - offset));
    event.result = (int64_t)event.arguments[0];
    return event;
}

static void handle_call(void *context, const void *bytes, uint64_t time_ns, int cpu)
{
    struct syscall_trace *trace = context;
    const struct raw_record *record = bytes;
    const struct sample_sink *sink = &trace->source.sampler->sink;

    (void)cpu;
    if (record->header.type == PERF_RECORD_LOST)
        sink->calls_lost(sink->context, (((const uint64_t *)bytes)[2] + 1) / 2, NULL);
    if (record->header.type != PERF_RECORD_SAMPLE)
        return;

    struct call_event event = decode(trace, record, time_ns);

    (is_entry(trace, record) ? call_threads_enter : call_threads_exit)(&trace->threads, &event);
}

/* A ring tells of its losses only when something is next written to it, which may be never. */
static void note_overflow(void *context, uint64_t time_ns)
{
    struct syscall_trace *trace = context;
    const struct sample_sink *sink = &trace->source.sampler->sink;

    (void)time_ns;
    sink->calls_lost(sink->context, 1, NULL);
    call_threads_forget_calls(&trace->threads);
}

static void handle_stack(void *context, const void *bytes, uint64_t time_ns, int cpu)
{
    struct syscall_trace *trace = context;
    struct sampler *sampler = trace->source.sampler;
    const struct raw_record *record = bytes;

    (void)cpu;
    if (record->header.type != PERF_RECORD_SAMPLE)
        return;

    struct thread *thread = target_thread(&sampler->target, (pid_t)record->tid);
    const uint64_t *words = (const uint64_t *)(const void *)(record->bytes + record->size_bytes);

    if (!thread || words[0] == PERF_SAMPLE_REGS_ABI_NONE)
        return;

    struct call_event event = decode(trace, record, time_ns);
    struct perf_user_state user = perf_ring_decode_user(words);
    struct sample stack = sampler_user_sample(
        sampler, thread, sampler_unwind(sampler, thread, &user.registers, user.stack, 0));

    call_threads_set_stack(&trace->threads, &event, &stack);
}

static void look_ahead(void *context)
{
    struct syscall_trace *trace = context;
    uint64_t words[LARGEST_CALL_BYTES / sizeof(uint64_t)] = {0};
    const struct raw_record *record = (const void *)words;
    const struct perf_event_header *header;
    uint64_t at;

    vec_for_each (struct perf_ring, ring, &trace->source.streams[STREAM_CALLS].rings) {
        for (perf_ring_refresh(ring); (header = perf_ring_scan(ring, &at));) {
            if (header->type != PERF_RECORD_SAMPLE || header->size > sizeof words)
                continue;
            for (size_t i = 0; i < header->size / sizeof *words; i++)
                words[i] = perf_ring_word_at(ring, at + i * sizeof *words);
            if (is_entry(trace, record)) {
                struct call_event event =
                    decode(trace, record, perf_ring_local_time(record->time_ns));

                call_threads_foresee(&trace->threads, &event);
            }
        }
    }
}

/* Exits come first, so that no call is seen to begin that can't be seen to end. */
static int open_events(struct syscall_trace *trace, pid_t tid)
{
    static const size_t points[] = {POINT_EXIT, POINT_ENTER, POINT_ENTER};
    int cause = 0;

    for (size_t i = 0; !cause && i < ARRAY_COUNT(points); i++) {
        bool has_stack = i + 1 == ARRAY_COUNT(points);
        struct perf_event_attr attributes =
            perf_source_describe(&trace->source, PERF_TYPE_TRACEPOINT, trace->points[points[i]].id);

        attributes.sample_type |=
            PERF_SAMPLE_RAW | (has_stack ? PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER : 0);
        attributes.sample_regs_user = has_stack ? arch_perf_register_mask() : 0;
        attributes.sample_stack_user = has_stack ? STACK_BYTES : 0;
        attributes.sample_period = has_stack ? STACK_HZ : 1;
        attributes.freq = has_stack;
        attributes.inherit = 1;
        attributes.enable_on_exec = trace->waits_for_exec;
        cause = perf_source_open(&trace->source,
                                 &trace->source.streams[has_stack ? STREAM_STACKS : STREAM_CALLS],
                                 attributes, tid, NULL, &trace->fds);
    }
    return cause;
}

/* Setting up takes a while, which counts for a call that was in progress all along. */
static void cover_threads(struct syscall_trace *trace, bool is_first)
{
    struct perf_source *source = &trace->source;
    struct target *target = &source->sampler->target;

    trace->covered_change_count = target->change_count;
    if (!perf_source_map(source, &source->streams[STREAM_CALLS], CALL_RING_BYTES,
                         LEAST_RING_BYTES) ||
        !perf_source_map(source, &source->streams[STREAM_STACKS], STACK_RING_BYTES,
                         LEAST_RING_BYTES)) {
        trace->cause = ENOMEM;
        return;
    }
    vec_for_each_value (struct thread *, thread, &target->threads) {
        if (call_threads_has(&trace->threads, thread->tid))
            continue;

        int cause = open_events(trace, thread->tid);

        trace->cause = cause && cause != ESRCH ? cause : trace->cause;
        call_threads_add(&trace->threads, thread, trace->waits_for_exec || cause,
                         is_first && offcpu_has_never_run(thread) ? source->sampler->start_ns
                                                                  : clock_now_ns());
    }
    trace->waits_for_exec = false;
}

static const char *explain(int cause)
{
    return cause == EMFILE   ? "dprof has run out of descriptors; raise `ulimit -n`"
           : cause == ENOMEM ? "there is no locked memory for buffers; raise `ulimit -l`"
                             : strerror(cause);
}

static uint64_t run(struct perf_source *source, uint64_t drained_ns)
{
    struct syscall_trace *trace = (struct syscall_trace *)source;
    const struct sample_sink *sink = &source->sampler->sink;

    if (trace->covered_change_count != source->sampler->target.change_count)
        cover_threads(trace, false);
    if (trace->cause)
        sink->calls_lost(sink->context, 0, explain(trace->cause));
    trace->cause = 0;
    if (drained_ns >= trace->next_sweep_ns) {
        call_threads_sweep(&trace->threads);
        trace->next_sweep_ns = drained_ns + SWEEP_INTERVAL_NS;
    }
    return clock_now_ns() + DRAIN_INTERVAL_NS;
}

static void stop(struct perf_source *source, uint64_t drained_ns)
{
    struct syscall_trace *trace = (struct syscall_trace *)source;

    (void)drained_ns;
    perf_source_close(source, &trace->fds);
    call_threads_clear(&trace->threads);
    trace->covered_change_count = 0;
    for (size_t i = 0; i < PERF_SOURCE_STREAMS; i++)
        perf_stream_discard(&source->streams[i]);
}

static void thread_started(struct perf_source *source, const struct thread *parent,
                           struct thread *thread, uint64_t time_ns)
{
    struct syscall_trace *trace = (struct syscall_trace *)source;

    if (parent && call_threads_has(&trace->threads, parent->tid))
        call_threads_add(&trace->threads, thread, true, time_ns);
}

static void thread_gone(struct perf_source *source, struct thread *thread, bool has_ended)
{
    const struct sample_sink *sink = &source->sampler->sink;

    if (has_ended)
        call_threads_remove(&((struct syscall_trace *)source)->threads, thread, thread->end_ns);
    else
        sink->calls_lost(sink->context, 0, "a program has gained privileges, and lost its events");
}

static void flush(struct perf_source *source, uint64_t end_ns, bool is_final)
{
    (void)is_final;
    call_threads_flush(&((struct syscall_trace *)source)->threads, end_ns);
}

static void clear(struct perf_source *source)
{
    stop(source, 0);
    for (size_t i = 0; i < POINT_COUNT; i++)
        keeper_close(&((struct syscall_trace *)source)->keeper_fds[i]);
}

static bool find_points(struct syscall_trace *trace, struct error *error)
{
    static const char *const names[] = {"raw_syscalls/sys_enter", "raw_syscalls/sys_exit"};
    static const char *const fields[] = {"id", NULL};
    int root_fd = tracepoint_open_root();
    bool has_all = root_fd >= 0;

    for (size_t i = 0; has_all && i < POINT_COUNT; i++)
        has_all = tracepoint_find(&trace->points[i], root_fd, names[i], fields) &&
                  (trace->keeper_fds[i] = keeper_open(&trace->points[i])) >= 0;
    io_close(&root_fd);
    return has_all ||
           error_set(error, "`-c syscalls` needs %s; `-c wall` samples the time in system calls",
                     geteuid() ? "root" : "tracefs, and the kernel's tracepoints in raw_syscalls");
}

bool syscall_trace_start(struct sampler *sampler, struct error *error)
{
    static const struct perf_source_ops ops = {.run = run,
                                               .stop = stop,
                                               .thread_started = thread_started,
                                               .thread_gone = thread_gone,
                                               .flush = flush,
                                               .clear = clear};
    struct syscall_trace *trace = perf_backend_add_source(sampler, &ops, sizeof *trace);
    struct perf_stream *streams = trace->source.streams;

    trace->keeper_fds[POINT_ENTER] = trace->keeper_fds[POINT_EXIT] = -1;
    trace->threads.sampler = sampler;
    trace->threads.files.look_ahead = look_ahead;
    trace->threads.files.context = trace;
    trace->waits_for_exec = sampler->launched_pid != 0;
    streams[STREAM_CALLS].reader = (struct perf_reader){.handle = handle_call,
                                                        .note_overflow = note_overflow,
                                                        .context = trace,
                                                        .time_from_end = sizeof(uint64_t),
                                                        .largest_bytes = LARGEST_CALL_BYTES};
    streams[STREAM_STACKS].reader = (struct perf_reader){
        .handle = handle_stack, .context = trace, .time_from_end = sizeof(uint64_t)};
    if (!find_points(trace, error))
        return false;
    cover_threads(trace, true);
    return trace->fds.count || !trace->cause ||
           error_set(error, "system calls can't be traced: %s", explain(trace->cause));
}
