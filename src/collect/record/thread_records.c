#include "collect/record/thread_records.h"

#include "collect/record/symbol_records.h"
#include "store/thread_state.h"

static uint32_t add_wait_series(struct recorder *recorder, const struct sample *sample,
                                enum wait_kind kind, const char *subject)
{
    static const enum thread_state states[] = {
        [WAIT_UNKNOWN] = STATE_UNKNOWN, [WAIT_CPU] = STATE_RUNNABLE, [WAIT_SLEEP] = STATE_SLEEPING,
        [WAIT_DISK] = STATE_DISK,       [WAIT_IO] = STATE_IO_WAIT,   [WAIT_LOCK] = STATE_LOCK_WAIT,
        [WAIT_STOPPED] = STATE_STOPPED};
    struct catalog *catalog = &recorder->ticks.catalog;
    struct object_def object = {.kind =
                                    catalog_add_string(catalog, thread_state_name(states[kind]))};
    struct series_def series = {.metric = METRIC_WAIT,
                                .thread = recorder_thread_id(recorder, sample->thread)};

    object.name = catalog_add_string(catalog, subject);
    series.object = catalog_intern(catalog, TABLE_OBJECT, &object);
    series.stack = recorder_stack_id(recorder, sample);
    return catalog_intern(catalog, TABLE_SERIES, &series);
}

static void add_time(struct recorder *recorder, uint32_t series, uint64_t time_ns)
{
    if (time_ns)
        tick_writer_add_to(&recorder->ticks, series, 0, (int64_t)time_ns);
}

static void on_wait(void *context, const struct sample *sample, enum wait_kind kind,
                    const char *subject)
{
    struct recorder *recorder = context;

    if (!tick_writer_is_full(&recorder->ticks))
        add_time(recorder, add_wait_series(recorder, sample, kind, subject), sample->weight_ns);
}

static void on_begin_wait(void *context, const struct sample *sample, enum wait_kind kind,
                          const char *subject)
{
    struct recorder *recorder = context;
    struct recorded_thread *own = recorded_thread(sample->thread);

    own->wait_epoch = tick_writer_is_full(&recorder->ticks) ? 0 : recorder->ticks.epoch;
    if (!own->wait_epoch)
        return;
    own->wait_series = add_wait_series(recorder, sample, kind, subject);
    add_time(recorder, own->wait_series, sample->weight_ns);
}

static bool on_extend_wait(void *context, struct thread *thread, uint64_t time_ns)
{
    struct recorder *recorder = context;

    if (recorded_thread(thread)->wait_epoch != recorder->ticks.epoch)
        return false;
    add_time(recorder, recorded_thread(thread)->wait_series, time_ns);
    return true;
}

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
    return (struct sample_sink){.sample = on_sample,
                                .extend_sample = on_extend_sample,
                                .charge = on_charge,
                                .lost = on_lost,
                                .renamed = on_renamed,
                                .ended = on_ended,
                                .switched = on_switched,
                                .wait = on_wait,
                                .begin_wait = on_begin_wait,
                                .extend_wait = on_extend_wait,
                                .notice = recorder_take_notice,
                                .context = recorder,
                                .thread_bytes = sizeof(struct recorded_thread)};
}

void thread_records_list(struct recorder *recorder, struct thread *thread)
{
    recorded_thread(thread)->is_listed = true;
    add_cpu(recorder, thread, 0, 0);
    describe(recorder, thread, 0);
}
