#include "collect/feed/hook_feed.h"

#include "arch/timestamp.h"
#include "base/clock.h"

enum {
    SHORT_LIFE_US = 1000,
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

struct round {
    uint64_t horizon; /* the timestamp up to which every record has been committed */
    uint64_t max_timestamp;
    uint64_t deadline_ns;
    size_t record_count;
    bool has_new_threads;
};

struct hook_feed *feed_reader_create(const struct feed_config *config)
{
    struct hook_feed *feed = memory_zeroed(1, sizeof *feed);
    uint64_t cycles_per_us = config->host->setting.cycles_per_us;

    *feed = (struct hook_feed){.host = config->host,
                               .recorder = config->recorder,
                               .sampler = config->sampler,
                               .only_pid = config->only_pid,
                               .is_late = config->is_late,
                               .tick_start_ns = config->tick_start_ns,
                               .totals.birth = (uint32_t)(config->tick_start_ns / TICK_NS),
                               .short_life = cycles_per_us * SHORT_LIFE_US,
                               .ns_per_cycle = (double)NS_PER_US / (double)cycles_per_us};
    kernel_io_open(&feed->kernel_io, config->only_pid);
    feed->sampler->target.modules.before_opening = hook_host_listen;
    feed->sampler->target.modules.opening_context = feed->host;
    if (!feed->is_late) {
        feed->sampler->on_thread_end = unhooked_note_end;
        feed->sampler->end_context = &feed->unhooked;
    }
    return feed;
}

void feed_reader_count_attached(struct hook_feed *feed, bool sees_heap)
{
    feed->has_hooks = true;
    feed->sees_heap |= sees_heap;
    feed->has_new_process = true;
}

bool feed_reader_has_hooks(const struct hook_feed *feed)
{
    return feed->has_hooks;
}

void feed_reader_forget(struct hook_feed *feed, uint64_t tick_start_ns, uint64_t now_ns)
{
    struct recorder *recorder = feed->recorder;

    for (size_t i = 0; i < feed->processes.count; i++)
        live_allocations_release_all(&feed->processes.items[i]->live, &feed->totals, false);
    totals_flush(&feed->totals, &recorder->persistent, &recorder->ticks, tick_start_ns, now_ns);
    recorder_forget_last_stack(recorder);
}

void feed_reader_empty_pools(struct hook_feed *feed)
{
    for (size_t i = 0; i < feed->pools.count; i++)
        pool_reader_free(&feed->pools.items[i]->reader);
}

void feed_reader_destroy(struct hook_feed *feed)
{
    if (!feed)
        return;
    feed->sampler->on_thread_end = NULL;
    feed->sampler->target.modules.before_opening = NULL;
    unhooked_free(&feed->unhooked);
    listeners_free(&feed->listeners);
    registry_free(feed);
    uring_events_free(&feed->rings);
    vec_free(&feed->queue);
    totals_free(&feed->totals);
    io_totals_free(&feed->io);
    kernel_io_close(&feed->kernel_io);
    free(feed);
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

    return thread->has_record && (timestamp <= round->horizon || timestamp > round->max_timestamp);
}

static void sift_down(struct hook_feed *feed, size_t index)
{
    struct feed_thread **queue = feed->queue.items;
    struct feed_thread *thread = queue[index];

    for (size_t child; (child = 2 * index + 1) < feed->queue.count; index = child) {
        child += child + 1 < feed->queue.count &&
                 queue[child + 1]->record.fields.timestamp < queue[child]->record.fields.timestamp;
        if (thread->record.fields.timestamp <= queue[child]->record.fields.timestamp)
            break;
        queue[index] = queue[child];
    }
    queue[index] = thread;
}

/* Returns whether it has applied every record up to the horizon. */
static bool merge(struct hook_feed *feed, struct round *round)
{
    feed->queue.count = 0;
    for (size_t i = 0; i < feed->threads.count; i++)
        registry_check_thread(feed, feed->threads.items[i], feed->is_stopped);
    feed_check_losses(feed, round->horizon);
    for (size_t i = feed->threads.count; i--;) {
        struct feed_thread *thread = feed->threads.items[i];

        if (fetch(feed, thread, round))
            vec_push(&feed->queue, thread);
    }
    for (size_t i = feed->queue.count / 2; i--;)
        sift_down(feed, i);
    while (feed->queue.count) {
        struct feed_thread *thread = feed->queue.items[0];

        if (++round->record_count % RECORDS_PER_LOOK == 0 && clock_now_ns() > round->deadline_ns) {
            feed->reached_timestamp =
                MIN(MAX(feed->reached_timestamp, thread->record.fields.timestamp), round->horizon);
            return false;
        }
        if (feed->rings.trace)
            uring_events_apply(feed, MIN(thread->record.fields.timestamp, round->horizon));
        feed_apply(feed, thread);
        thread->has_record = false;
        if (!fetch(feed, thread, round))
            feed->queue.items[0] = feed->queue.items[--feed->queue.count];
        if (feed->queue.count > 1)
            sift_down(feed, 0);
    }
    uring_events_apply(feed, round->horizon);
    feed->reached_timestamp = round->horizon;
    return true;
}

/* The clock is read first: a thread that is found later has nothing from before that. */
static bool run_round(struct hook_feed *feed, struct round *round, uint64_t work_ns)
{
    const struct hook_setting *setting = &feed->host->setting;
    uint64_t horizon = timestamp_read(setting->flags & HOOK_USES_COUNTER, true);

    arch_order_counter();
    *round = (struct round){.horizon = horizon,
                            .max_timestamp = horizon + setting->cycles_per_us * MAX_LEAD_US,
                            .deadline_ns = clock_now_ns() + work_ns,
                            .has_new_threads = registry_discover(feed)};
    uring_events_read(feed);
    feed->is_caught_up = merge(feed, round);
    return feed->is_caught_up;
}

/* It comes back in time to find the pool no more than an eighth full, at the present rate. */
uint64_t feed_reader_drain(struct hook_feed *feed)
{
    struct round round;
    size_t roomy_count = feed->host->pool_bytes / sizeof(struct hook_record) / 8;

    if (feed->is_stopped)
        return UINT64_MAX;
    if (feed->has_new_process)
        kernel_io_skip(&feed->kernel_io, &feed->sampler->target);
    feed->has_new_process = false;
    if (!run_round(feed, &round, WORK_NS) || round.record_count > roomy_count)
        return 0;

    bool is_busy = round.has_new_threads || feed->rings.trace || feed->had_estimated_holds ||
                   round.record_count > roomy_count / 64;

    return clock_now_ns() + (is_busy ? BUSY_INTERVAL_NS : QUIET_INTERVAL_NS);
}

static bool is_anyone_writing(const struct hook_feed *feed)
{
    for (size_t i = 0; i < feed->threads.count; i++) {
        const struct feed_thread *thread = feed->threads.items[i];

        if (!thread->has_ended && SHARED_ACQUIRE(thread->cursor.slot->is_writing))
            return true;
    }
    return false;
}

void feed_reader_stop(struct hook_feed *feed)
{
    uint64_t patience_ns = clock_now_ns() + STOP_PATIENCE_NS;
    struct round round;

    kernel_io_read(&feed->kernel_io, &feed->sampler->target, true);
    registry_discover(feed);
    for (size_t i = 0; i < feed->pools.count; i++)
        pool_reader_stop(&feed->pools.items[i]->reader);
    feed->is_stopped = true;
    while (is_anyone_writing(feed) && clock_now_ns() < patience_ns)
        clock_poll_until(NULL, 0, clock_now_ns() + NS_PER_MS);
    run_round(feed, &round, FINAL_WORK_NS);
    if (!feed->has_hooks && !feed->is_late)
        feed_report_unhooked(feed,
                             "the command's hooks never reported; it may have file capabilities");
}

static void keep_thread_ids(struct feed_thread *thread, struct catalog_copy *copy)
{
    thread->id = catalog_copy_entry(copy, TABLE_THREAD, thread->id);
    thread->site_id = catalog_copy_entry(copy, TABLE_THREAD, thread->site_id);
    thread->site = 0;
    thread->stack.resolved_count = 0;
    call_paths_copy_ids(&thread->paths, copy);
    thread->wait.site = catalog_copy_entry(copy, TABLE_SERIES, thread->wait.site);
    thread->hold.object = catalog_copy_entry(copy, TABLE_OBJECT, thread->hold.object);
    for (size_t i = 0; i < thread->cached_sites.count; i++)
        thread->cached_sites.items[i] =
            catalog_copy_entry(copy, TABLE_SERIES, thread->cached_sites.items[i]);
    for (size_t i = 0; i < thread->recent_calls.ring.count; i++) {
        struct recent_call *call = &thread->recent_calls.ring.items[i];

        call->site = catalog_copy_entry(copy, TABLE_SERIES, call->site);
        call->object = catalog_copy_entry(copy, TABLE_OBJECT, call->object);
    }
}

static void keep_ids(void *context, struct catalog_copy *copy)
{
    struct hook_feed *feed = context;

    for (size_t i = 0; i < feed->processes.count; i++) {
        struct feed_process *process = feed->processes.items[i];

        process_code_copy_ids(&process->code, copy);
        live_allocations_copy_sites(&process->live, copy);
        descriptor_table_copy_ids(&process->descriptors, copy);
        locks_copy_ids(&process->locks, copy);
        requests_copy_ids(&process->requests, copy);
    }
    uring_events_copy_ids(&feed->rings, copy);
    for (size_t i = 0; i < feed->threads.count; i++)
        keep_thread_ids(feed->threads.items[i], copy);
    for (size_t i = 0; i < feed->forks.count; i++)
        descriptor_table_copy_ids(&feed->forks.items[i].descriptors, copy);
}

static void tidy_pools(struct hook_feed *feed, uint64_t end_ns)
{
    if (end_ns < feed->next_trim_ns)
        return;
    feed->next_trim_ns = end_ns + TRIM_INTERVAL_NS;
    for (size_t i = 0; i < feed->threads.count; i++)
        if (!feed->threads.items[i]->has_record &&
            pool_cursor_reclaim(&feed->threads.items[i]->cursor))
            call_paths_end_table(feed, feed->threads.items[i]);
    for (size_t i = 0; i < feed->pools.count; i++)
        pool_reader_trim(&feed->pools.items[i]->reader);
}

static void add_plain(struct hook_feed *feed, enum metric_id metric, int64_t value, bool is_wanted)
{
    if (is_wanted)
        tick_writer_add(&feed->recorder->ticks, (struct series_def){.metric = metric}, 0, value);
}

static void explain_drops(struct hook_feed *feed)
{
    for (size_t i = 0; feed->dropped && i < feed->pools.count; i++)
        if (SHARED_LOAD(feed->pools.items[i]->reader.pool.header->lacks_memory))
            tick_writer_add_notice(&feed->recorder->ticks,
                                   "some events are dropped, because a process's `ulimit -v` or "
                                   "seccomp filter lets its hooks map no more memory");
}

/* Cells of 0 say what can be seen, even if nothing happened. */
static void add_facts(struct hook_feed *feed)
{
    bool wants_heap = feed_wants(feed, HOOK_WANTS_HEAP);

    add_plain(feed, METRIC_ALLOC_COUNT, 0, feed->sees_heap && wants_heap);
    add_plain(feed, METRIC_OPEN_FDS, 0, feed->has_hooks && wants_heap);
    add_plain(feed, METRIC_IO_COUNT, 0, feed->has_hooks && feed_wants(feed, HOOK_WANTS_IO));
    add_plain(feed, METRIC_LOCK_WAIT, 0, feed->has_hooks && feed_wants(feed, HOOK_WANTS_LOCKS));
    add_plain(feed, METRIC_CALL_COUNT, 0, feed->sees_calls);
    add_plain(feed, METRIC_ESTIMATED, feed->estimated, feed->estimated);
    add_plain(feed, METRIC_DROPPED, feed->dropped, feed->dropped);
    add_plain(feed, METRIC_IO_ESTIMATED, feed->reused_stacks, feed->reused_stacks);
    add_plain(feed, METRIC_LOCK_ESTIMATED, 1, feed->has_estimated_holds);
    feed->estimated = feed->dropped = feed->reused_stacks = 0;
    feed->had_estimated_holds = feed->has_estimated_holds;
    feed->has_estimated_holds = false;
}

void feed_reader_close_tick(struct hook_feed *feed, uint64_t start_ns, uint64_t end_ns)
{
    struct recorder *recorder = feed->recorder;

    for (size_t i = 0; i < feed->threads.count; i++) {
        feed_settle(feed, feed->threads.items[i]);
        lock_blame_settle_wait(feed, feed->threads.items[i], end_ns);
        call_paths_poll(feed, feed->threads.items[i]);
    }
    for (size_t i = feed->processes.count; i--;) {
        struct feed_process *process = feed->processes.items[i];

        /* A program that is still loading as the recording ends has missed nothing. */
        feed_settle_exec(feed, process, feed->is_stopped && process->exec.kind > PROGRAM_COMPAT);
        locks_poll(feed, process, end_ns);
        registry_check_process(feed, process);
    }
    if (!feed->is_late)
        unhooked_review(feed);
    thread_limit_close_tick(feed);
    tidy_pools(feed, end_ns);
    if (feed_wants(feed, HOOK_WANTS_HEAP)) {
        resident_record(&feed->resident, &feed->sampler->target, &recorder->ticks);
        allocation_check_advance(feed);
    }
    if (feed_wants(feed, HOOK_WANTS_IO))
        io_close_tick(feed);
    explain_drops(feed);
    add_facts(feed);
    totals_flush(&feed->totals, &recorder->persistent, &recorder->ticks, start_ns, end_ns);
    feed->tick_start_ns = end_ns;
    recorder_forget_last_stack(recorder);
    persistent_renew(&recorder->persistent, keep_ids, feed);
}

void feed_reader_touch_modules(const struct hook_feed *feed)
{
    for (size_t i = 0; i < feed->processes.count; i++)
        process_code_touch(&feed->processes.items[i]->code);
}
