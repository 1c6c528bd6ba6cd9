#include "sampler/sched/sched_trace.h"

#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/offcpu/switches.h"
#include "sampler/perf/backend.h"
#include "sampler/sched/budget.h"
#include "sampler/sched/switch_records.h"
#include "sampler/sched/switch_samples.h"
#include "sampler/sched/wake_ups.h"

enum {
    STREAM_RECORDS,
    STREAM_STACKS,
};

/* With fewer switches, the phases of runs are too small a part of the CPU time to be weighted. */
#define BRIEF_RUNS_SWITCH_HZ 400.0

struct sched_trace {
    struct perf_source source;
    struct offcpu_state *state;
    struct sched_load load;
    struct switch_records records;
    struct switch_samples switch_samples;
    struct wake_ups wake_ups;
};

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
        switch_samples_handle(&trace->switch_samples, &record, time_ns);
}

static struct sched_budget divide_budget(const struct sched_trace *trace)
{
    const struct offcpu_state *state = trace->state;

    return sched_budget_divide(
        &trace->load,
        (struct sched_needs){
            .has_records = trace->records.is_open,
            .wakers = state->can_see_wakers && trace->source.sampler->target.threads.count > 1,
            .preemptions = state->sees_kernel && offcpu_is_crowded(state, clock_now_ns())});
}

static uint64_t run(struct perf_source *source, uint64_t drained_ns)
{
    struct sched_trace *trace = (struct sched_trace *)source;
    uint64_t now_ns = clock_now_ns();

    sched_load_measure(&trace->load, trace->state, now_ns);
    switch_records_run(&trace->records, divide_budget(trace).records, drained_ns);
    source->sampler->has_switch_records = trace->records.is_open;
    source->sampler->orders_samples =
        trace->records.is_open &&
        (!trace->state->sees_kernel || trace->load.switch_hz > BRIEF_RUNS_SWITCH_HZ);

    struct sched_budget budget = divide_budget(trace);

    if (trace->state->sees_kernel)
        switch_samples_run(&trace->switch_samples, budget.switch_samples);
    wake_ups_run(&trace->wake_ups, budget.wakers);
    return UINT64_MAX;
}

static void stop(struct perf_source *source, uint64_t drained_ns)
{
    struct sched_trace *trace = (struct sched_trace *)source;

    switch_records_close(&trace->records, drained_ns);
    switch_samples_close(&trace->switch_samples);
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

    thread_events_remove(&trace->switch_samples.events, thread->tid);
    thread_events_remove(&trace->wake_ups.events, thread->tid);
    /* Without a record of its end, its last switch is unknown too. */
    if (!has_ended || !thread->end_ns)
        switches_end(trace->state, thread, offcpu_thread(thread)->counted_until_ns);
}

static void clear(struct perf_source *source)
{
    struct sched_trace *trace = (struct sched_trace *)source;

    stop(source, 0);
    thread_events_free(&trace->switch_samples.events);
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
    trace->state->sees_kernel = source->events->sees_kernel;
    trace->load = (struct sched_load){.cores = 1, .measured_ns = clock_now_ns()};
    trace->records = (struct switch_records){.source = source,
                                             .stream = &source->streams[STREAM_RECORDS],
                                             .state = trace->state,
                                             .load = &trace->load};
    trace->switch_samples = (struct switch_samples){.events = {.source = source, .stream = stacks},
                                                    .state = trace->state,
                                                    .load = &trace->load};
    trace->wake_ups = (struct wake_ups){.events = {.source = source, .stream = stacks},
                                        .state = trace->state,
                                        .load = &trace->load};
    stacks->reader = (struct perf_reader){
        .handle = handle_stack, .context = trace, .time_from_end = sizeof(uint64_t)};
    switch_records_init(&trace->records);
    switch_samples_init(&trace->switch_samples);
    wake_ups_init(&trace->wake_ups);

    /* A command is still dprof's child, and waits for its turn to call exec. */
    struct thread *command = target_thread(&sampler->target, sampler->launched_pid);

    if (command)
        offcpu_thread(command)->reading.ran_ns = clock_now_ns();
    run(source, clock_now_ns());
    if (command)
        switches_skip_wait(command);
}
