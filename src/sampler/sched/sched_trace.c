#include "sampler/sched/sched_trace.h"

#include "arch/sampled_registers.h"
#include "sampler/core/stack_walk.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/offcpu/switches.h"
#include "sampler/perf/backend.h"
#include "sampler/sched/budget.h"
#include "sampler/sched/switch_records.h"
#include "sampler/sched/wake_ups.h"

enum {
    STREAM_RECORDS,
    STREAM_STACKS,
};

#define MAX_SWITCH_SAMPLE_HZ 400.0
/* Samples of switches stop and start when just having their events takes that part of the budget.
 */
#define CLOSING_PART 0.7
#define OPENING_PART 0.4

struct sched_trace {
    struct perf_source source;
    struct offcpu_state *state;
    struct sched_load load;
    struct switch_records records;
    struct thread_events switch_samples;
    struct wake_ups wake_ups;
};

static void handle_switch(struct sched_trace *trace, const struct stack_record *record,
                          uint64_t time_ns)
{
    struct sampler *sampler = trace->source.sampler;
    struct thread *thread = target_thread(&sampler->target, record->tid);
    uint32_t period = thread_events_count(&trace->switch_samples, record->tid, time_ns);

    if (!thread || !offcpu_thread(thread)->has_records || !record->user)
        return;

    struct perf_user_state user = perf_ring_decode_user(record->user);
    struct sample stack = sampler_user_sample(
        sampler, thread, sampler_unwind(sampler, thread, &user.registers, user.stack, 0));
    struct switch_sample sample = {
        .kernel_key =
            hash_bytes(record->kernel_frames, record->kernel_count * sizeof *record->kernel_frames),
        .is_compat = user.registers.is_compat,
        .is_through_hook = sampler->is_through_hook};

    offcpu_thread(thread)->sample_period = trace->switch_samples.fd_count ? period : 0;
    arch_call_from_registers(&user.registers, &sample.call);
    if (stack.frame_count)
        switches_note_sample(trace->state, &stack, sample);
}

/* Only a tracepoint's sample has fields. */
static void handle_stack(void *context, const void *bytes, uint64_t time_ns, int cpu)
{
    (void)cpu;
    if (((const struct perf_event_header *)bytes)->type != PERF_RECORD_SAMPLE)
        return;

    struct sched_trace *trace = context;
    struct stack_record record = thread_events_parse(bytes);

    if (record.raw_bytes > sizeof(uint64_t))
        wake_ups_handle(&trace->wake_ups, &record, time_ns);
    else
        handle_switch(trace, &record, time_ns);
}

static bool switches_lately(const struct thread *thread)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    return own->has_records && own->reading.ran_ns + NS_PER_S > clock_now_ns();
}

static void run_switch_samples(struct sched_trace *trace, double share, uint64_t now_ns)
{
    struct thread_events *events = &trace->switch_samples;
    double fixed_share = sched_budget_share(&trace->load, BUDGET_SWITCH_EVENT_NS);

    if (fixed_share < share * (events->fd_count ? CLOSING_PART : OPENING_PART)) {
        events->sample_hz = MIN(sched_budget_sample_hz(share - fixed_share), MAX_SWITCH_SAMPLE_HZ);
        thread_events_run(events, trace->load.cores, now_ns);
    } else if (events->fd_count) {
        thread_events_close(events);
        vec_for_each_value (const struct thread *, thread, &trace->source.sampler->target.threads)
            offcpu_thread(thread)->sample_period = 0;
    }
}

static struct sched_budget divide_budget(const struct sched_trace *trace)
{
    return sched_budget_divide(&trace->load, trace->records.is_open,
                               trace->state->can_see_wakers &&
                                   trace->source.sampler->target.threads.count > 1);
}

static uint64_t run(struct perf_source *source, uint64_t drained_ns)
{
    struct sched_trace *trace = (struct sched_trace *)source;
    uint64_t now_ns = clock_now_ns();

    sched_load_measure(&trace->load, trace->state, now_ns);
    switch_records_run(&trace->records, divide_budget(trace).records, drained_ns);
    source->sampler->has_switch_records = trace->records.is_open;

    struct sched_budget budget = divide_budget(trace);

    if (source->events->sees_kernel)
        run_switch_samples(trace, budget.switch_samples, now_ns);
    wake_ups_run(&trace->wake_ups, budget.wakers);
    return UINT64_MAX;
}

static void stop(struct perf_source *source, uint64_t drained_ns)
{
    struct sched_trace *trace = (struct sched_trace *)source;

    switch_records_close(&trace->records, drained_ns);
    thread_events_close(&trace->switch_samples);
    wake_ups_close(&trace->wake_ups);
    perf_stream_discard(&source->streams[STREAM_STACKS]);
}

static void thread_started(struct perf_source *source, const struct thread *parent,
                           struct thread *thread, uint64_t time_ns)
{
    struct sched_trace *trace = (struct sched_trace *)source;

    trace->load.start_count++;
    switch_records_note_start(&trace->records, parent, thread, time_ns);
}

static void thread_gone(struct perf_source *source, struct thread *thread, bool has_ended)
{
    struct sched_trace *trace = (struct sched_trace *)source;

    thread_events_remove(&trace->switch_samples, thread->tid);
    thread_events_remove(&trace->wake_ups.events, thread->tid);
    /* Without a record of its end, its last switch is unknown too. */
    if (!has_ended || !thread->end_ns)
        switches_end(trace->state, thread, offcpu_thread(thread)->counted_until_ns);
}

static void clear(struct perf_source *source)
{
    struct sched_trace *trace = (struct sched_trace *)source;

    stop(source, 0);
    thread_events_free(&trace->switch_samples);
    thread_events_free(&trace->wake_ups.events);
}

void sched_trace_start(struct sampler *sampler)
{
    static const struct perf_source_ops ops = {.run = run,
                                               .stop = stop,
                                               .thread_started = thread_started,
                                               .thread_gone = thread_gone,
                                               .clear = clear};
    struct sched_trace *trace = perf_backend_add_source(sampler, &ops, sizeof *trace);
    struct perf_source *source = &trace->source;
    struct perf_stream *stacks = &source->streams[STREAM_STACKS];

    trace->state = offcpu_state(sampler->offcpu);
    trace->load = (struct sched_load){.cores = 1, .measured_ns = clock_now_ns()};
    trace->records = (struct switch_records){.source = source,
                                             .stream = &source->streams[STREAM_RECORDS],
                                             .state = trace->state,
                                             .load = &trace->load};
    trace->switch_samples = (struct thread_events){.source = source,
                                                   .stream = stacks,
                                                   .sample_hz = MAX_SWITCH_SAMPLE_HZ,
                                                   .wants = switches_lately};
    trace->wake_ups = (struct wake_ups){.events = {.source = source, .stream = stacks},
                                        .state = trace->state,
                                        .load = &trace->load};
    stacks->reader = (struct perf_reader){
        .handle = handle_stack, .context = trace, .time_from_end = sizeof(uint64_t)};
    switch_records_init(&trace->records);
    thread_events_describe(&trace->switch_samples, PERF_TYPE_SOFTWARE,
                           PERF_COUNT_SW_CONTEXT_SWITCHES);
    wake_ups_init(&trace->wake_ups);
    run(source, clock_now_ns());
    /* A command is still dprof's child, and waits for its turn to call exec. */
    if (target_thread(&sampler->target, sampler->launched_pid))
        switches_skip_wait(target_thread(&sampler->target, sampler->launched_pid));
}
