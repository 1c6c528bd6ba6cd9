#include "collect/record/wait_records.h"

#include "store/thread_state.h"

static const enum thread_state states[] = {
    [WAIT_UNKNOWN] = STATE_UNKNOWN, [WAIT_CPU] = STATE_RUNNABLE, [WAIT_SLEEP] = STATE_SLEEPING,
    [WAIT_DISK] = STATE_DISK,       [WAIT_IO] = STATE_IO_WAIT,   [WAIT_LOCK] = STATE_LOCK_WAIT,
    [WAIT_STOPPED] = STATE_STOPPED};

static uint32_t flags_of(const struct recorder *recorder, const struct wait_cause *cause)
{
    unsigned resource = cause->medium == MEDIUM_FUTEX ? COLLECTED_LOCKS
                        : cause->medium == MEDIUM_DESCRIPTOR && cause->kind != WAIT_LOCK
                            ? COLLECTED_IO
                            : 0;

    if (cause->is_join)
        return OBJECT_IS_JOIN;
    if (cause->is_through_hook && (recorder->timed & resource))
        return OBJECT_IS_TIMED_APART | OBJECT_IS_THROUGH_HOOK;
    return resource == COLLECTED_IO && (recorder->timed & COLLECTED_SYSCALLS)
               ? OBJECT_IS_TIMED_APART
               : 0;
}

static struct object_def describe(struct recorder *recorder, const struct wait_site *site)
{
    struct catalog *catalog = &recorder->ticks.catalog;
    const struct wait_cause *cause = &site->cause;
    struct object_def object = {
        .address = cause->address,
        .kind = catalog_add_string(catalog, thread_state_name(states[cause->kind])),
        .pid = (uint32_t)cause->pid,
        .flags = flags_of(recorder, cause)};

    object.name = catalog_add_string(catalog, site->subject);
    object.call = catalog_add_string(catalog, cause->call ? cause->call : "");
    return object;
}

/* A site keeps its ids for as long as they hold. */
static void define(struct recorder *recorder, struct thread *thread, struct wait_site *site)
{
    struct sample stack = site->stack;
    uint32_t epoch = recorder->ticks.epoch << RESOURCE_COUNT | recorder->timed;

    if (site->epoch == epoch)
        return;
    stack.thread = thread;
    site->epoch = epoch;
    site->stack_id = recorder_stack_id(recorder, &stack);
    site->objects[false] = site->objects[true] = 0;
}

/* A delay after a wake-up keeps all that is known of the wait. */
static uint32_t object_of(struct recorder *recorder, struct wait_site *site, bool is_delay)
{
    if (site->objects[is_delay])
        return site->objects[is_delay];

    struct catalog *catalog = &recorder->ticks.catalog;
    struct object_def object = describe(recorder, site);

    if (is_delay) {
        object.kind = catalog_add_string(catalog, thread_state_name(STATE_RUNNABLE));
        object.flags |= (uint32_t)states[site->cause.kind] << OBJECT_STATE_SHIFT;
    }
    if (site->cause.variable.module)
        object.stack = recorder_add_frame(recorder, 0, site->cause.variable);
    return site->objects[is_delay] = catalog_intern(catalog, TABLE_OBJECT, &object);
}

static void on_wait(void *context, struct thread *thread, struct wait_site *site, bool is_delay,
                    uint64_t time_ns)
{
    struct recorder *recorder = context;

    if (tick_writer_is_full(&recorder->ticks))
        return;
    define(recorder, thread, site);

    struct series_def series = {.metric = METRIC_WAIT,
                                .thread = recorder_thread_id(recorder, thread),
                                .stack = site->stack_id};

    series.object = object_of(recorder, site, is_delay);
    tick_writer_add(&recorder->ticks, series, 0, (int64_t)time_ns);
}

/* Round amounts compress better. */
static void on_blame(void *context, struct thread *thread, struct wait_site *site,
                     struct wait_site *waiter, struct wait_site *own_wait, uint64_t time_ns)
{
    struct recorder *recorder = context;
    uint64_t rounded_ns = (time_ns + 5 * NS_PER_US) / (10 * NS_PER_US) * (10 * NS_PER_US);

    if (!rounded_ns || tick_writer_is_full(&recorder->ticks))
        return;
    define(recorder, thread, site);
    define(recorder, thread, waiter);
    if (own_wait)
        define(recorder, thread, own_wait);

    struct object_def object = describe(recorder, own_wait ? own_wait : waiter);
    struct series_def series = {.metric = own_wait ? METRIC_WAKER_WAIT : METRIC_WAIT_BLAME,
                                .thread = recorder_thread_id(recorder, thread),
                                .stack = (own_wait ? own_wait : site)->stack_id};

    object.stack = waiter->stack_id;
    object.wake_up = own_wait ? site->stack_id : 0;
    series.object = catalog_intern(&recorder->ticks.catalog, TABLE_OBJECT, &object);
    tick_writer_add(&recorder->ticks, series, 0, (int64_t)rounded_ns);
}

static void on_held_up(void *context, struct thread *thread, struct wait_site *site,
                       struct thread *owner, bool is_deadlock, uint64_t from_ns, uint64_t to_ns)
{
    struct recorder *recorder = context;
    uint64_t from_ms = (from_ns - recorder->start_ns) / NS_PER_MS;
    int64_t length_ms =
        (int64_t)((to_ns - recorder->start_ns + NS_PER_MS - 1) / NS_PER_MS - from_ms);

    if (length_ms <= 0 || tick_writer_is_full(&recorder->ticks))
        return;
    define(recorder, thread, site);

    struct series_def series = {.metric = METRIC_FUTEX_OWNED,
                                .thread = recorder_thread_id(recorder, owner)};

    series.object = object_of(recorder, site, false);
    tick_writer_add(&recorder->ticks, series, from_ms, length_ms);
    if (!is_deadlock)
        return;
    series.metric = METRIC_FUTEX_DEADLOCK;
    series.thread = recorder_thread_id(recorder, thread);
    series.stack = site->stack_id;
    tick_writer_add(&recorder->ticks, series, from_ms, length_ms);
}

static void on_call(void *context, const struct traced_call *call)
{
    struct recorder *recorder = context;

    if (tick_writer_is_full(&recorder->ticks)) {
        recorder->calls.lost_count += call->is_over;
        return;
    }
    define(recorder, call->thread, call->site);
    call_records_add(&recorder->calls, &recorder->ticks.catalog,
                     (struct series_def){.thread = recorder_thread_id(recorder, call->thread),
                                         .stack = call->site->stack_id},
                     call);
}

static void on_calls_lost(void *context, uint64_t count, const char *reason)
{
    struct recorder *recorder = context;

    recorder->calls.lost_count += (int64_t)count;
    if (reason)
        recorder_note_missed(recorder, "syscalls_missed", reason);
}

void wait_records_connect(struct sample_sink *sink)
{
    sink->wait = on_wait;
    sink->blame = on_blame;
    sink->held_up = on_held_up;
    sink->call = on_call;
    sink->calls_lost = on_calls_lost;
}

void wait_records_close_tick(struct recorder *recorder, const struct sampler *sampler)
{
    call_records_flush(&recorder->calls, &recorder->ticks);
    if (sampler->traces_calls)
        recorder_declare(recorder, METRIC_SYSCALL_COUNT);
    if (sampler->traces_io)
        recorder_declare(recorder, METRIC_IO_COUNT);
    if (!sampler->samples_waits)
        return;
    recorder_declare(recorder, METRIC_WAIT);
    recorder_declare(recorder, METRIC_WAIT_CALLS);
    recorder_add_count(recorder, METRIC_POLLED,
                       !sampler->has_switch_records && !sampler->is_paused);
    if (sampler->lack_of_wakers)
        recorder_note_missed(recorder, "wakers_unseen", sampler->lack_of_wakers);
    else
        recorder_declare(recorder, METRIC_WAIT_BLAME);
}
