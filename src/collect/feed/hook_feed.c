/* What each record and counter of the hooks means for the totals. */
#include "collect/feed/hook_feed.h"

#include "loading/hook_library.h"

enum {
    MAX_WEIGHT = 1 << 22,
    FAILING_TICKS = 2,
    LOADING_TICKS = 50,
};

#define MAX_AMOUNT ((UINT64_C(1) << ALLOCATION_AMOUNT_BITS) - 1)

void feed_report_unhooked(struct hook_feed *feed, const char *reason)
{
    feed->sampler->lineage.lacks_hooks = true;
    if (feed_wants(feed, HOOK_WANTS_HEAP))
        recorder_report_unseen(feed->recorder, reason, !feed->sees_heap, !feed->has_hooks);
    else
        recorder_report_unhooked(feed->recorder, reason, !feed->has_hooks);
}

uint32_t feed_site(struct hook_feed *feed, struct feed_thread *thread)
{
    if (!thread->site)
        thread->site = persistent_site(
            &feed->recorder->persistent, thread->site_id,
            thread_stack_resolve(&thread->stack, &thread->process->code, feed->recorder));
    return thread->site;
}

struct weight {
    uint64_t bytes;
    uint32_t count;
};

static struct weight weigh_block(struct hook_feed *feed, struct feed_thread *thread, uint32_t site,
                                 uint64_t size_bytes)
{
    uint32_t cost = MIN(thread->record.fields.detail, MAX_WEIGHT);

    if (!cost || size_bytes > MAX_WEIGHT) {
        totals_count(&feed->totals, site, size_bytes, 1, (int64_t)size_bytes);
        return (struct weight){size_bytes, 1};
    }

    struct heap_sample sample = {site, (uint32_t)size_bytes,
                                 cost / (double)hook_block_cost(size_bytes)};

    return (struct weight){(uint64_t)(sample.weight * (double)size_bytes + 0.5),
                           heap_estimate_add(&thread->estimate, sample)};
}

static void acquire(struct hook_feed *feed, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    bool is_thread = record->kind == HOLDING_THREAD;
    struct weight weight = {is_thread ? 0 : MIN(record->amount, MAX_AMOUNT), 1};

    if (feed->sampler->is_paused || record->kind > HOLDING_THREAD)
        return;

    uint32_t site = feed_site(feed, thread);

    if (record->kind == HOLDING_BLOCK)
        weight = weigh_block(feed, thread, site, weight.bytes);
    if (record->timestamp > thread->process->lost_timestamp &&
        !(record->kind == HOLDING_BLOCK && (thread->process->owner.flags & SLOT_MISSES_RELEASES)))
        live_allocations_acquire(
            &thread->process->live, &feed->totals, record->kind,
            (struct allocation){.key = record->address + 1,
                                .timestamp = is_thread ? record->amount : record->timestamp,
                                .bytes = weight.bytes,
                                .count = weight.count,
                                .site = site,
                                .birth = feed->totals.birth});
}

static void explain(struct hook_feed *feed, enum program_kind kind, const char *name)
{
    struct error reason;

    hook_library_explain(kind, name[0] ? name : "a program", &reason);
    feed_report_unhooked(feed, reason.message);
}

static void note_program(struct hook_feed *feed, struct feed_thread *thread)
{
    const struct pool_record *record = &thread->record;
    struct feed_exec exec = {.kind = record->fields.kind};

    memcpy(exec.name, record->payload, MIN(record->payload_bytes, HOOK_MAX_NAME_BYTES));
    unhooked_explain(&feed->unhooked, exec.name);
    if (record->fields.detail)
        thread->process->exec = exec;
    else
        explain(feed, exec.kind, exec.name);
}

/* A program that should have hooks gets time to load. In another PID namespace, it may also have
 * come and gone under ids that can't be matched. */
void feed_settle_exec(struct hook_feed *feed, struct feed_process *process, bool is_final)
{
    struct feed_exec *exec = &process->exec;
    bool expects_hooks = exec->kind <= PROGRAM_COMPAT;

    if (exec->kind == PROGRAM_MISSING || process->is_replaced ||
        (!is_final && ++exec->tick_count < (expects_hooks ? LOADING_TICKS : FAILING_TICKS)))
        return;
    if (!expects_hooks ||
        !((process->owner.flags & SLOT_HAS_FOREIGN_IDS) || process->pool->received.has_foreign_ids))
        explain(feed, expects_hooks ? PROGRAM_SILENT : exec->kind, exec->name);
    live_allocations_release_all(&process->live, &feed->totals, false);
    exec->kind = PROGRAM_MISSING;
}

void feed_report_gap(struct hook_feed *feed, const struct feed_process *process, const char *key,
                     const char *what)
{
    char *notice = memory_format("%s %s", process->owner.name, what);

    tick_writer_add_notice(&feed->recorder->ticks, notice);
    recorder_note_missed(feed->recorder, key, notice);
    free(notice);
}

static void name_descriptor(struct hook_feed *feed, struct feed_process *process,
                            const struct pool_record *record)
{
    struct catalog *catalog = &feed->recorder->persistent.catalog;

    if (record->fields.kind == NAMING_LOCAL)
        descriptor_table_find_listener(&process->descriptors, catalog, record, &feed->listeners,
                                       process->has_inner_pid ? 0 : (pid_t)process->owner.pid);
    else
        descriptor_table_name(&process->descriptors, catalog, record);
}

static void apply_to_lock(struct hook_feed *feed, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;

    if (record->type == HOOK_LOCK_BEGIN)
        locks_begin(feed, thread);
    else if (record->type == HOOK_LOCK_END)
        locks_end(feed, thread);
    else if (record->type == HOOK_LOCK_USE)
        locks_use(feed, thread);
    else if (record->type == HOOK_WAIT)
        lock_blame_begin_wait(feed, thread);
    else if (record->type == HOOK_WAIT_END)
        lock_blame_end_wait(feed, thread, record->timestamp);
    else if (record->type == HOOK_HOLD)
        lock_blame_end_hold(feed, thread);
    else if (record->type == HOOK_HOLDER)
        lock_blame_settle_hold(feed, thread, record->detail == thread->hold.serial);
}

void feed_apply(struct hook_feed *feed, struct feed_thread *thread)
{
    struct feed_process *process = thread->process;

    switch (thread->record.fields.type) {
    case HOOK_ACQUIRE:
        acquire(feed, thread);
        break;
    case HOOK_RELEASE:
        if (thread->record.fields.kind == HOLDING_DESCRIPTOR)
            descriptor_table_close(&process->descriptors, &thread->record.fields);
        live_allocations_release(&process->live, &feed->totals, &thread->record.fields,
                                 feed->short_life);
        break;
    case HOOK_MODULE:
        process_code_add_module(&process->code, feed->recorder, &feed->sampler->target.modules,
                                (pid_t)process->owner.pid, thread->has_ended ? 0 : thread->tid,
                                &thread->record);
        break;
    case HOOK_PROGRAM:
        note_program(feed, thread);
        break;
    case HOOK_NAMESPACE:
        feed_report_gap(feed, process, "libraries_missed",
                        "has loaded libraries with dlmopen, and only their calls to malloc, "
                        "calloc, realloc and free are seen");
        break;
    case HOOK_NAME:
        name_descriptor(feed, process, &thread->record);
        break;
    case HOOK_FORK:
    case HOOK_FORKED:
        io_apply_fork(feed, thread);
        break;
    case HOOK_IO:
        io_apply_call(feed, thread);
        break;
    case HOOK_SUBMIT:
        async_io_submit(feed, thread);
        break;
    case HOOK_COMPLETE:
        async_io_complete(feed, process, thread->record.fields.address,
                          (struct completion){thread->record.fields.timestamp,
                                              (int64_t)thread->record.fields.amount,
                                              thread->record.fields.kind});
        break;
    case HOOK_RINGS:
        uring_events_answer(feed, thread);
        break;
    case HOOK_PATH_CHUNK:
    case HOOK_PATH:
    case HOOK_LONE_CALL:
        call_paths_apply(feed, thread);
        break;
    default:
        apply_to_lock(feed, thread);
        break;
    }
}

/* Nothing tells which allocations the lost releases ended, so none that old may count as a leak. */
static void lose_releases(struct hook_feed *feed, struct feed_process *process, uint64_t timestamp)
{
    process->lost_timestamp = timestamp;
    live_allocations_release_all(&process->live, &feed->totals, false);
    tick_writer_add_notice(&feed->recorder->ticks,
                           "the hooks' buffer overflowed and releases were lost, so what was held "
                           "before then is no longer counted as live; raise --buffer");
}

static uint32_t take_growth(uint32_t *known, uint32_t value)
{
    uint32_t growth = value - *known;

    *known = value;
    return growth;
}

void feed_check_losses(struct hook_feed *feed, uint64_t timestamp)
{
    for (size_t i = 0; i < feed->threads.count; i++) {
        struct feed_thread *thread = feed->threads.items[i];

        if (take_growth(&thread->dropped_releases,
                        SHARED_LOAD(thread->cursor.slot->dropped_releases)))
            lose_releases(feed, thread->process, timestamp);
    }
    for (size_t i = 0; i < feed->pools.count; i++) {
        struct feed_pool *pool = feed->pools.items[i];
        const struct pool_header *header = pool->reader.pool.header;

        feed->dropped += take_growth(&pool->slotless_events, SHARED_LOAD(header->slotless_events));
        if (!take_growth(&pool->slotless_releases, SHARED_LOAD(header->slotless_releases)))
            continue;
        for (size_t j = 0; j < feed->processes.count; j++)
            if (feed->processes.items[j]->pool == pool)
                lose_releases(feed, feed->processes.items[j], timestamp);
    }
}

uint32_t feed_marker_site(struct hook_feed *feed, const struct feed_thread *thread,
                          const char *marker)
{
    struct persistent *persistent = &feed->recorder->persistent;
    uint32_t frame = catalog_add_marker_frame(&persistent->catalog, marker);

    return persistent_site(persistent, thread->site_id,
                           catalog_add_stack(&persistent->catalog, 0, frame));
}

void feed_settle(struct hook_feed *feed, struct feed_thread *thread)
{
    struct heap_estimate *estimate = &thread->estimate;
    struct pool_slot *slot = thread->cursor.slot;
    uint64_t count = (SHARED_LOAD(slot->skipped_count) & ~SLOT_WANTS_PLAN) - thread->skipped_count;
    uint64_t bytes = SHARED_LOAD(slot->skipped_bytes) - thread->skipped_bytes;
    uint32_t dropped = take_growth(&thread->dropped, SHARED_LOAD(slot->dropped));

    thread->skipped_count += count;
    thread->skipped_bytes += bytes;
    feed->dropped += dropped;
    if (count)
        __atomic_fetch_or(&slot->skipped_count, SLOT_WANTS_PLAN, __ATOMIC_RELAXED);
    if (!feed->sampler->is_paused) {
        estimate->owed_count += count;
        estimate->owed_bytes += bytes;
        feed->estimated = cells_add(feed->estimated, (int64_t)(count + estimate->samples.count));
    }
    heap_estimate_settle(estimate, &feed->totals, dropped);

    /* Later samples can stand for the rest, if there are going to be any. */
    bool is_last = !thread->has_record && (thread->has_ended || !count);

    if ((estimate->owed_count || estimate->owed_bytes) && (is_last || dropped || feed->is_stopped))
        heap_estimate_write_off(estimate, &feed->totals,
                                feed_marker_site(feed, thread, MARKER_UNSAMPLED));
}
