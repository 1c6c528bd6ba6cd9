#include "collect/record/thread_records.h"

#include "collect/record/fault_records.h"
#include "collect/record/symbol_records.h"
#include "collect/record/wait_records.h"

static void add_cpu(struct recorder *recorder, struct thread *thread, uint32_t stack,
                    uint64_t time_ns)
{
    struct series_def series = {
        .metric = METRIC_CPU, .thread = recorder_thread_id(recorder, thread), .stack = stack};

    tick_writer_add(&recorder->ticks, series, 0, (int64_t)time_ns);
}

static void on_lost(void *context, uint64_t count, uint64_t time_ns)
{
    recorder_add_count(context, METRIC_LOST, (int64_t)count);
    recorder_add_count(context, METRIC_LOST_TIME, (int64_t)time_ns);
}

static void on_started(void *context, uint64_t time_ns)
{
    ((struct recorder *)context)->start_ns = time_ns;
}

/* The writer fills up only when a reader has been stalled for a very long time. */
static void on_sample(void *context, const struct sample *sample)
{
    struct recorder *recorder = context;
    struct recorded_thread brief;
    struct recorded_thread *own = sample->thread ? recorded_thread(sample->thread) : &brief;

    own->sample_epoch = tick_writer_is_full(&recorder->ticks) ? 0 : recorder->ticks.epoch;
    if (!own->sample_epoch) {
        on_lost(recorder, 1, sample->weight_ns);
        return;
    }
    own->sample_stack = recorder_stack_id(recorder, sample);
    add_cpu(recorder, sample->thread, own->sample_stack, sample->weight_ns);
    recorder->samples++;
    recorder->truncated += !sample->is_whole;
}

static void on_charge(void *context, struct thread *thread, const char *marker, uint64_t time_ns)
{
    struct recorder *recorder = context;

    if (tick_writer_is_full(&recorder->ticks))
        on_lost(recorder, 0, time_ns);
    else
        add_cpu(recorder, thread, symbol_records_marker(&recorder->ticks.catalog, 0, marker),
                time_ns);
}

static void on_extend_sample(void *context, struct thread *thread, uint64_t time_ns)
{
    struct recorder *recorder = context;
    const struct recorded_thread *own = recorded_thread(thread);

    if (own->sample_epoch == recorder->ticks.epoch && !tick_writer_is_full(&recorder->ticks))
        add_cpu(recorder, thread, own->sample_stack, time_ns);
    else
        on_charge(recorder, thread, MARKER_UNSAMPLED, time_ns);
}

static void on_switched(void *context, struct thread *thread, uint64_t count)
{
    struct recorder *recorder = context;

    if (tick_writer_is_full(&recorder->ticks))
        return;

    struct series_def series = {.metric = METRIC_SWITCHES,
                                .thread = recorder_thread_id(recorder, thread)};

    tick_writer_add(&recorder->ticks, series, 0, (int64_t)count);
}

static void describe(struct recorder *recorder, struct thread *thread, uint64_t end_ns)
{
    struct thread_facts facts = {
        .end_ns = end_ns,
        .biased_priority =
            thread->has_priority ? (uint32_t)(thread->priority + THREAD_PRIORITY_BIAS) : 0};

    if (recorded_thread(thread)->catalog_epoch && !tick_writer_is_full(&recorder->ticks))
        tick_writer_describe_thread(&recorder->ticks, recorder_thread_id(recorder, thread), facts);
}

static void on_renamed(void *context, struct thread *thread)
{
    struct recorder *recorder = context;

    if (recorded_thread(thread)->catalog_start_ns ||
        recent_threads_find(&recorder->recent_threads, thread->process->pid, thread->tid)) {
        struct thread_def key = recorder_thread_key(recorder, thread);

        persistent_name_thread(&recorder->persistent, &key, thread->name);
    }
    if (recorded_thread(thread)->catalog_epoch && !tick_writer_is_full(&recorder->ticks))
        tick_writer_name_thread(&recorder->ticks, recorder_thread_id(recorder, thread),
                                thread->name);
    describe(recorder, thread, 0);
}

static void on_ended(void *context, struct thread *thread, uint64_t time_ns)
{
    struct recorder *recorder = context;
    uint64_t end_ns = MAX(time_ns, recorder->start_ns + 1) - recorder->start_ns;

    recent_threads_add(&recorder->recent_threads, recorder_thread_key(recorder, thread),
                       thread->name, end_ns);
    describe(recorder, thread, end_ns);
}

struct sample_sink thread_records_sink(struct recorder *recorder)
{
    struct sample_sink sink = {.started = on_started,
                               .sample = on_sample,
                               .extend_sample = on_extend_sample,
                               .charge = on_charge,
                               .lost = on_lost,
                               .renamed = on_renamed,
                               .ended = on_ended,
                               .switched = on_switched,
                               .fault = fault_records_add,
                               .notice = recorder_take_notice,
                               .context = recorder,
                               .thread_bytes = sizeof(struct recorded_thread)};

    wait_records_connect(&sink);
    return sink;
}

void thread_records_list(struct recorder *recorder, struct thread *thread)
{
    recorded_thread(thread)->is_listed = true;
    add_cpu(recorder, thread, 0, 0);
    describe(recorder, thread, 0);
}
