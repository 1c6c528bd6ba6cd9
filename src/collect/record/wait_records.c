#include "collect/record/wait_records.h"

#include "store/thread_state.h"

static const enum thread_state states[] = {
    [WAIT_UNKNOWN] = STATE_UNKNOWN, [WAIT_CPU] = STATE_RUNNABLE, [WAIT_SLEEP] = STATE_SLEEPING,
    [WAIT_DISK] = STATE_DISK,       [WAIT_IO] = STATE_IO_WAIT,   [WAIT_LOCK] = STATE_LOCK_WAIT,
    [WAIT_STOPPED] = STATE_STOPPED};

static bool is_timed_apart(const struct recorder *recorder, const struct wait_cause *cause)
{
    if (cause->medium == MEDIUM_FUTEX)
        return cause->is_through_hook && (recorder->timed & COLLECTED_LOCKS);
    return cause->medium == MEDIUM_DESCRIPTOR && cause->is_through_hook &&
           (recorder->timed & COLLECTED_IO);
}

static struct object_def describe(struct recorder *recorder, const struct wait_site *site)
{
    struct catalog *catalog = &recorder->ticks.catalog;
    const struct wait_cause *cause = &site->cause;
    struct object_def object = {
        .address = cause->address,
        .kind = catalog_add_string(catalog, thread_state_name(states[cause->kind])),
        .pid = (uint32_t)cause->pid,
        .flags = is_timed_apart(recorder, cause) ? OBJECT_IS_TIMED_APART : 0};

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
                     struct wait_site *waiter, bool is_behind, uint64_t time_ns)
{
    struct recorder *recorder = context;
    uint64_t rounded_ns = (time_ns + 5 * NS_PER_US) / (10 * NS_PER_US) * (10 * NS_PER_US);

    if (!rounded_ns || tick_writer_is_full(&recorder->ticks))
        return;
    define(recorder, thread, site);
    define(recorder, thread, waiter);

    struct object_def object = describe(recorder, is_behind ? site : waiter);
    struct series_def series = {.metric = is_behind ? METRIC_WAKER_WAIT : METRIC_WAIT_BLAME,
                                .thread = recorder_thread_id(recorder, thread),
                                .stack = site->stack_id};

    object.stack = waiter->stack_id;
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

void wait_records_connect(struct sample_sink *sink)
{
    sink->wait = on_wait;
    sink->blame = on_blame;
    sink->held_up = on_held_up;
}

void wait_records_declare(struct recorder *recorder, const struct sampler *sampler)
{
    recorder_declare(recorder, METRIC_WAIT);
    recorder_declare(recorder, METRIC_WAIT_CALLS);
    if (sampler->lack_of_wakers)
        recorder_note_missed(recorder, "wakers_unseen", sampler->lack_of_wakers);
    else
        recorder_declare(recorder, METRIC_WAIT_BLAME);
}
