#include "collect/feed/feed_reader.h"

#include "arch/timestamp.h"
#include "base/clock.h"
#include "collect/feed/registry.h"
#include "collect/feed/thread_limit.h"
#include "collect/feed/unhooked.h"

enum {
    RECORDS_PER_LOOK = 256, /* at the clock */
    MAX_STACK_RECORDS = 64, /* in a row */
    MAX_LEAD_US = 1000000,  /* a timestamp further ahead is no true one */
};

#define WORK_NS (5 * NS_PER_MS)
#define FINAL_WORK_NS (10 * NS_PER_S)
#define BUSY_INTERVAL_NS (10 * NS_PER_MS)
#define QUIET_INTERVAL_NS (100 * NS_PER_MS)
#define TRIM_INTERVAL_NS (2 * NS_PER_S)
#define STOP_PATIENCE_NS (100 * NS_PER_MS)

/* One of the consumers of a type of record. */
struct route {
    void (*apply)(struct consumer *self, struct feed_thread *thread);
    struct consumer *consumer;
    struct route *next;
};

struct feed_reader {
    struct consumer base; /* for the records that are about programs, and of no resource */
    struct hook_feed feed;
    struct unhooked unhooked;
    struct route *routes[UINT8_MAX + 1];  /* by the type of a record */
    VEC(struct consumer *) event_sources; /* those that have events, in this round */
    VEC(struct feed_thread *) queue;      /* a heap, by the timestamp of each one's record */
    uint64_t next_trim_ns;
    bool has_attached; /* to some process, since the last round */
};

struct round {
    uint64_t max_timestamp;
    uint64_t deadline_ns;
    size_t record_count;
    bool has_new_threads;
};

static void apply_own(struct consumer *self, struct feed_thread *thread)
{
    struct feed_reader *reader = (struct feed_reader *)self;
    struct hook_feed *feed = &reader->feed;
    struct feed_process *process = thread->process;

    if (thread->record.fields.type == HOOK_MODULE)
        process_code_add_module(&process->code, feed->recorder, &feed->sampler->target.modules,
                                (pid_t)process->owner.pid, thread->has_ended ? 0 : thread->tid,
                                &thread->record);
    else if (thread->record.fields.type == HOOK_PROGRAM)
        unhooked_announce(&reader->unhooked, feed, thread);
    else
        recorder_notice(feed->recorder, "libraries_missed",
                        "%s has loaded libraries with dlmopen, and only their calls to malloc, "
                        "calloc, realloc and free are seen",
                        process->owner.name);
}

static const struct consumer_ops own_ops = {
    .record_types = RECORD_BIT(HOOK_MODULE) | RECORD_BIT(HOOK_PROGRAM) | RECORD_BIT(HOOK_NAMESPACE),
    .apply = apply_own,
};

/* Adds room to a structure, and returns its offset. */
static size_t reserve(size_t *size_bytes, size_t more_bytes)
{
    size_t offset = roundup(*size_bytes, _Alignof(max_align_t));

    *size_bytes = offset + more_bytes;
    return offset;
}

static void add_consumer(struct feed_reader *reader, struct consumer *consumer,
                         const struct consumer_ops *ops)
{
    struct hook_feed *feed = &reader->feed;

    *consumer = (struct consumer){.ops = ops, .feed = feed};
    consumer->offsets.pool = reserve(&feed->sizes.pool, ops->state_bytes.pool);
    consumer->offsets.process = reserve(&feed->sizes.process, ops->state_bytes.process);
    consumer->offsets.thread = reserve(&feed->sizes.thread, ops->state_bytes.thread);
    for (uint64_t types = ops->record_types; types; types &= types - 1) {
        struct route **first = &reader->routes[__builtin_ctzll(types)];
        struct route *route = memory_zeroed(1, sizeof *route);

        *route = (struct route){ops->apply, consumer, *first};
        *first = route;
    }
}

struct feed_reader *feed_reader_create(const struct feed_config *config)
{
    struct feed_reader *reader = memory_zeroed(1, sizeof *reader);
    struct hook_feed *feed = &reader->feed;

    *feed = (struct hook_feed){.host = config->host,
                               .recorder = config->recorder,
                               .persistent = &config->recorder->persistent,
                               .sampler = config->sampler,
                               .only_pid = config->only_pid,
                               .is_late = config->is_late,
                               .ns_per_cycle =
                                   (double)NS_PER_US / (double)config->host->setting.cycles_per_us,
                               .sizes = {sizeof(struct feed_pool), sizeof(struct feed_process),
                                         sizeof(struct feed_thread)},
                               .tick_start_ns = config->tick_start_ns};
    add_consumer(reader, &reader->base, &own_ops);
    for (const struct consumer_ops *const *ops = config->consumers; *ops; ops++) {
        vec_push(&feed->consumers, memory_zeroed(1, (*ops)->size_bytes));
        add_consumer(reader, vec_last(&feed->consumers), *ops);
    }
    feed_notify(feed, open);
    feed->sampler->target.modules.before_opening = hook_host_listen;
    feed->sampler->target.modules.opening_context = feed->host;
    if (!feed->is_late) {
        feed->sampler->on_thread_end = unhooked_note_end;
        feed->sampler->end_context = &reader->unhooked;
    }
    return reader;
}

void feed_reader_count_attached(struct feed_reader *reader, uint32_t slot_flags)
{
    reader->feed.has_hooks = true;
    reader->feed.slot_flags |= slot_flags;
    reader->has_attached = true;
}

bool feed_reader_has_hooks(const struct feed_reader *reader)
{
    return reader->feed.has_hooks;
}

static void flush(struct hook_feed *feed)
{
    totals_flush(&feed->totals, feed->persistent, &feed->recorder->ticks, feed->tick_start_ns,
                 feed->tick_end_ns);
    recorder_forget_last_stack(feed->recorder);
}

void feed_reader_forget(struct feed_reader *reader, uint64_t tick_start_ns, uint64_t now_ns)
{
    reader->feed.tick_start_ns = tick_start_ns;
    reader->feed.tick_end_ns = now_ns;
    feed_notify(&reader->feed, forget);
    flush(&reader->feed);
}

void feed_reader_empty_pools(struct feed_reader *reader)
{
    for (size_t i = 0; i < reader->feed.pools.count; i++)
        pool_reader_free(&reader->feed.pools.items[i]->reader);
}

void feed_reader_destroy(struct feed_reader *reader)
{
    if (!reader)
        return;

    struct hook_feed *feed = &reader->feed;

    feed->sampler->on_thread_end = NULL;
    feed->sampler->target.modules.before_opening = NULL;
    registry_free(feed);
    feed_notify(feed, close);
    for (size_t i = 0; i < feed->consumers.count; i++)
        free(feed->consumers.items[i]);
    for (size_t i = 0; i < ARRAY_COUNT(reader->routes); i++)
        for (struct route *route; (route = reader->routes[i]); free(route))
            reader->routes[i] = route->next;
    vec_free(&feed->consumers);
    totals_free(&feed->totals);
    unhooked_free(&reader->unhooked);
    vec_free(&reader->event_sources);
    vec_free(&reader->queue);
    free(reader);
}

/* Returns whether the thread has a record for this round. It may remove the thread. */
static bool fetch(struct hook_feed *feed, struct feed_thread *thread, const struct round *round)
{
    for (unsigned i = 0; !thread->has_record && i < MAX_STACK_RECORDS; i++) {
        if (!pool_cursor_read(&thread->cursor, &thread->record)) {
            if (thread->has_ended)
                registry_remove_thread(feed, thread);
            return false;
        }
        thread->has_record = thread->record.fields.type != HOOK_STACK;
        if (!thread->has_record) {
            thread_stack_update(&thread->stack, &thread->record);
            thread->site = 0;
        }
    }

    uint64_t timestamp = thread->record.fields.timestamp;

    return thread->has_record && (timestamp <= feed->horizon || timestamp > round->max_timestamp);
}

static void sift_down(struct feed_reader *reader, size_t index)
{
    struct feed_thread **queue = reader->queue.items;
    struct feed_thread *thread = queue[index];

    for (size_t child; (child = 2 * index + 1) < reader->queue.count; index = child) {
        child += child + 1 < reader->queue.count &&
                 queue[child + 1]->record.fields.timestamp < queue[child]->record.fields.timestamp;
        if (thread->record.fields.timestamp <= queue[child]->record.fields.timestamp)
            break;
        queue[index] = queue[child];
    }
    queue[index] = thread;
}

static void apply_events(const struct feed_reader *reader, uint64_t timestamp)
{
    for (size_t i = 0; i < reader->event_sources.count; i++)
        reader->event_sources.items[i]->ops->apply_events(reader->event_sources.items[i],
                                                          timestamp);
}

/* Returns whether it has applied every record up to the horizon. */
static bool merge(struct feed_reader *reader, struct round *round)
{
    struct hook_feed *feed = &reader->feed;

    reader->queue.count = 0;
    for (size_t i = feed->threads.count; i--;) {
        struct feed_thread *thread = feed->threads.items[i];

        if (fetch(feed, thread, round))
            vec_push(&reader->queue, thread);
    }
    for (size_t i = reader->queue.count / 2; i--;)
        sift_down(reader, i);
    while (reader->queue.count) {
        struct feed_thread *thread = reader->queue.items[0];

        if (++round->record_count % RECORDS_PER_LOOK == 0 && clock_now_ns() > round->deadline_ns) {
            feed->reached_timestamp =
                MIN(MAX(feed->reached_timestamp, thread->record.fields.timestamp), feed->horizon);
            return false;
        }
        apply_events(reader, MIN(thread->record.fields.timestamp, feed->horizon));
        for (const struct route *route = reader->routes[thread->record.fields.type]; route;
             route = route->next)
            route->apply(route->consumer, thread);
        thread->has_record = false;
        if (!fetch(feed, thread, round))
            reader->queue.items[0] = reader->queue.items[--reader->queue.count];
        if (reader->queue.count > 1)
            sift_down(reader, 0);
    }
    apply_events(reader, feed->horizon);
    feed->reached_timestamp = feed->horizon;
    return true;
}

/* Threads are checked first, so that the counters of those that have ended are final. */
static void begin_round(struct feed_reader *reader)
{
    struct hook_feed *feed = &reader->feed;

    for (size_t i = 0; i < feed->threads.count; i++)
        registry_check_thread(feed, feed->threads.items[i]);
    vec_for_each_value (struct feed_pool *, pool, &feed->pools)
        feed->dropped += feed_take_growth(&pool->slotless_events,
                                          SHARED_LOAD(pool->reader.pool.header->slotless_events));
    feed_notify(feed, begin_round);
    reader->event_sources.count = 0;
    for (size_t i = 0; i < feed->consumers.count; i++)
        if (feed->consumers.items[i]->has_events)
            vec_push(&reader->event_sources, feed->consumers.items[i]);
}

/* The clock is read first: a thread that is found later has nothing from before that. */
static bool run_round(struct feed_reader *reader, struct round *round, uint64_t work_ns)
{
    struct hook_feed *feed = &reader->feed;

    feed->horizon = timestamp_read(feed_wants(feed, HOOK_USES_COUNTER), true);
    feed->horizon_ns = clock_now_ns();
    arch_order_counter();
    *round = (struct round){.max_timestamp = feed->horizon + feed_to_cycles(feed, MAX_LEAD_US),
                            .deadline_ns = feed->horizon_ns + work_ns,
                            .has_new_threads = registry_discover(feed)};
    begin_round(reader);
    feed->is_caught_up = merge(reader, round);
    return feed->is_caught_up;
}

/* It comes back in time to find the pool no more than an eighth full, at the present rate. */
uint64_t feed_reader_drain(struct feed_reader *reader)
{
    struct hook_feed *feed = &reader->feed;
    struct round round;
    size_t roomy_count = feed->host->pool_bytes / sizeof(struct hook_record) / 8;

    if (feed->is_stopped)
        return UINT64_MAX;
    if (reader->has_attached)
        feed_notify(feed, switch_hooks, true);
    reader->has_attached = false;
    if (!run_round(reader, &round, WORK_NS) || round.record_count > roomy_count)
        return 0;

    bool is_busy = round.has_new_threads || round.record_count > roomy_count / 64;

    for (size_t i = 0; i < feed->consumers.count; i++)
        is_busy |= feed->consumers.items[i]->is_busy;
    return clock_now_ns() + (is_busy ? BUSY_INTERVAL_NS : QUIET_INTERVAL_NS);
}

static bool is_anyone_writing(const struct hook_feed *feed)
{
    vec_for_each_value (const struct feed_thread *, thread, &feed->threads)
        if (!thread->has_ended && SHARED_ACQUIRE(thread->cursor.slot->is_writing))
            return true;
    return false;
}

void feed_reader_stop(struct feed_reader *reader)
{
    struct hook_feed *feed = &reader->feed;
    uint64_t patience_ns = clock_now_ns() + STOP_PATIENCE_NS;
    struct round round;

    feed_notify(feed, switch_hooks, false);
    registry_discover(feed);
    for (size_t i = 0; i < feed->pools.count; i++)
        pool_reader_stop(&feed->pools.items[i]->reader);
    feed->is_stopped = true;
    while (is_anyone_writing(feed) && clock_now_ns() < patience_ns)
        clock_poll_until(NULL, 0, clock_now_ns() + NS_PER_MS);
    run_round(reader, &round, FINAL_WORK_NS);
    if (!feed->has_hooks && !feed->is_late)
        unhooked_report(feed, "the command's hooks never reported; it may have file capabilities");
}

const struct hook_feed *feed_reader_feed(const struct feed_reader *reader)
{
    return &reader->feed;
}

void feed_reader_keep_ids(struct feed_reader *reader, struct catalog_copy *copy)
{
    struct hook_feed *feed = &reader->feed;

    for (size_t i = 0; i < feed->processes.count; i++)
        process_code_copy_ids(&feed->processes.items[i]->code, copy);
    vec_for_each_value (struct feed_thread *, thread, &feed->threads) {
        persistent_keep(copy, TABLE_THREAD, &thread->id);
        persistent_keep(copy, TABLE_THREAD, &thread->site_id);
        thread->site = 0;
        thread->stack.resolved_count = 0;
    }
    feed_notify(feed, keep_ids, copy);
}

static void trim_pools(struct hook_feed *feed)
{
    vec_for_each_value (struct feed_thread *, thread, &feed->threads)
        if (!thread->has_record && pool_cursor_reclaim(&thread->cursor))
            feed_notify(feed, reclaim, thread);
    for (size_t i = 0; i < feed->pools.count; i++)
        pool_reader_trim(&feed->pools.items[i]->reader);
}

static void record_drops(struct hook_feed *feed)
{
    for (size_t i = 0; i < feed->threads.count; i++)
        registry_count_drops(feed, feed->threads.items[i]);
    for (size_t i = 0; feed->dropped && i < feed->pools.count; i++)
        if (SHARED_LOAD(feed->pools.items[i]->reader.pool.header->lacks_memory))
            tick_writer_add_notice(&feed->recorder->ticks,
                                   "some events are dropped, because a process's `ulimit -v` or "
                                   "seccomp filter lets its hooks map no more memory");
    recorder_add_count(feed->recorder, METRIC_DROPPED, feed->dropped);
    feed->dropped = 0;
}

void feed_reader_close_tick(struct feed_reader *reader, uint64_t end_ns)
{
    struct hook_feed *feed = &reader->feed;

    feed->tick_end_ns = end_ns;
    for (size_t i = feed->processes.count; i--;) {
        struct feed_process *process = feed->processes.items[i];

        /* A program that is still loading as the recording ends has missed nothing. */
        unhooked_settle_exec(feed, process,
                             feed->is_stopped && process->exec.kind > PROGRAM_COMPAT);
        registry_check_process(feed, process);
    }
    if (!feed->is_late)
        unhooked_review(&reader->unhooked, feed);
    feed_notify(feed, close_tick);
    thread_limit_close_tick(feed);
    if (end_ns >= reader->next_trim_ns) {
        reader->next_trim_ns = end_ns + TRIM_INTERVAL_NS;
        trim_pools(feed);
    }
    record_drops(feed);
    flush(feed);
    feed->tick_start_ns = end_ns;
}

void feed_reader_touch_modules(const struct feed_reader *reader)
{
    for (size_t i = 0; i < reader->feed.processes.count; i++)
        process_code_touch(&reader->feed.processes.items[i]->code);
}
