/* What the hooks' records of I/O, descriptors and forks mean. */
#include "collect/feed/hook_feed.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "store/io_object.h"

enum {
    STACK_CACHE_SIZE = 1 << HOOK_IO_CACHE_BITS,
    RUN_GAP_US = 50,
    MAX_FORKS = 256, /* whose children haven't reported yet */
};

_Static_assert((int)HOOK_IO_CONNECT == (int)IO_CONNECT && (int)HOOK_IO_SYNC == (int)IO_SYNC,
               "the hooks number operations as snapshots do");

static void foresee_descriptors(struct feed_process *process)
{
    for (size_t i = 0; i < process->threads.capacity; i++) {
        struct feed_thread *thread = (void *)(uintptr_t)process->threads.slots[i].value;
        struct pool_record record;

        if (thread && thread->has_record)
            descriptor_table_foresee(&process->descriptors, &thread->record.fields);
        while (thread && pool_cursor_peek(&thread->cursor, &record))
            descriptor_table_foresee(&process->descriptors, &record.fields);
    }
}

/* /proc shows the present. The records that are waiting tell whether that is as it was then. */
static struct descriptor_name look_up(struct catalog *catalog, struct feed_process *process, int fd,
                                      uint64_t timestamp)
{
    char path[64];
    char link[PATH_MAX] = "";

    snprintf(path, sizeof path, "/proc/%u/fd/%d", process->owner.pid, fd);
    if (!process->has_inner_pid && !process->is_replaced &&
        readlink(path, link, sizeof link - 1) > 0)
        foresee_descriptors(process);
    return descriptor_table_adopt(&process->descriptors, catalog, fd, timestamp, link);
}

uint32_t io_object(struct hook_feed *feed, struct feed_process *process, int fd, unsigned operation,
                   uint64_t timestamp)
{
    struct catalog *catalog = &feed->recorder->persistent.catalog;
    struct descriptor_name name = descriptor_table_find(&process->descriptors, fd, timestamp);

    if (!name.kind)
        name = look_up(catalog, process, fd, timestamp);
    return catalog_intern(catalog, TABLE_OBJECT,
                          &(struct object_def){operation, name.kind, name.name});
}

void io_add(struct hook_feed *feed, struct io_call call)
{
    struct persistent *persistent = &feed->recorder->persistent;

    if (call.is_accounted && call.result > 0) {
        uint64_t operation =
            catalog_object(&persistent->catalog, call.object)->address & IO_OPERATION_MASK;

        feed->kernel_io.seen[operation == IO_WRITE] += (uint64_t)call.result;
    }
    if (!feed->sampler->is_paused)
        io_totals_add(&feed->io, &feed->totals, persistent, &call);
}

uint32_t io_site(struct hook_feed *feed, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    uint32_t site = record->kind & HOOK_IO_HAS_STACK ? feed_site(feed, thread) : 0;

    if (record->kind & (HOOK_IO_CACHES_STACK | HOOK_IO_REUSES_STACK)) {
        vec_resize(&thread->cached_sites, STACK_CACHE_SIZE);

        uint32_t *cached = &thread->cached_sites.items[record->address % STACK_CACHE_SIZE];

        *cached = site = site ? site : *cached;
        feed->reused_stacks += (record->kind & HOOK_IO_REUSES_STACK) && !feed->sampler->is_paused;
    }
    return site ? site : feed_marker_site(feed, thread, MARKER_UNKNOWN);
}

void io_apply_call(struct hook_feed *feed, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    uint64_t duration = record->address >> HOOK_IO_CACHE_BITS;
    unsigned operation = record->kind & HOOK_IO_OPERATION_MASK;

    if (operation >= IO_OPERATION_COUNT)
        return;

    struct io_call call = {.site = io_site(feed, thread),
                           .duration_ns = feed_to_ns(feed, duration),
                           .result = (int64_t)record->amount,
                           .is_untimed = record->kind & HOOK_IO_IS_UNTIMED,
                           .is_accounted = record->kind & HOOK_IO_IS_ACCOUNTED};

    call.object = io_object(feed, thread->process, (int)record->detail, operation,
                            record->timestamp - duration);
    io_add(feed, call);
    if (thread->uses_locks && !call.is_untimed)
        recent_calls_add(&thread->recent_calls,
                         (struct recent_call){record->timestamp, record->timestamp - duration,
                                              duration, call.site, call.object},
                         feed->host->setting.cycles_per_us * RUN_GAP_US);
}

void io_apply_fork(struct hook_feed *feed, struct feed_thread *thread)
{
    struct pending_fork fork = {.serial = thread->record.fields.amount,
                                .pool = thread->process->pool};

    if (thread->record.fields.type == HOOK_FORK) {
        if (feed->forks.count == MAX_FORKS) {
            descriptor_table_free(&feed->forks.items[0].descriptors);
            memmove(feed->forks.items, feed->forks.items + 1, --feed->forks.count * sizeof fork);
        }
        descriptor_table_copy(&fork.descriptors, &thread->process->descriptors);
        vec_push(&feed->forks, fork);
        return;
    }
    for (size_t i = 0; i < feed->forks.count; i++) {
        struct pending_fork *known = &feed->forks.items[i];

        if (known->serial == fork.serial && known->pool == fork.pool) {
            descriptor_table_free(&thread->process->descriptors);
            thread->process->descriptors = known->descriptors;
            memmove(known, known + 1, (--feed->forks.count - i) * sizeof fork);
            return;
        }
    }
}

/* A call that the kernel has counted may not have its record yet. So each tick compares with the
 * reading of the tick before, and only the last with a new one. */
static void record_unattributed(struct hook_feed *feed)
{
    struct persistent *persistent = &feed->recorder->persistent;

    for (size_t i = 0; i < feed->pools.count; i++) {
        struct feed_pool *pool = feed->pools.items[i];
        uint64_t own_bytes = SHARED_LOAD(pool->reader.pool.header->own_read_bytes);

        feed->kernel_io.seen[IO_READ] += own_bytes - pool->own_read_bytes;
        pool->own_read_bytes = own_bytes;
    }
    for (unsigned operation = IO_READ; feed->is_caught_up && operation <= IO_WRITE; operation++) {
        uint64_t bytes = kernel_io_take_unseen(&feed->kernel_io, operation);

        if (bytes && !feed->sampler->is_paused) {
            uint32_t object =
                persistent_object(persistent, "unattributed", "[unattributed]", operation);

            totals_put(&feed->totals, METRIC_IO_UNATTRIBUTED,
                       persistent_object_site(persistent, 0, 0, object), 0, (int64_t)bytes);
        }
    }
    if (!feed->is_stopped)
        kernel_io_read(&feed->kernel_io, &feed->sampler->target, false);
}

void io_close_tick(struct hook_feed *feed)
{
    io_totals_flush(&feed->io, &feed->totals);
    for (size_t i = 0; i < feed->processes.count; i++)
        uring_events_search(feed, feed->processes.items[i]);
    if (feed->has_hooks)
        record_unattributed(feed);
}
