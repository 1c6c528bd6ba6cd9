#include "collect/io/io_calls.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "store/io_object.h"

enum {
    STACK_CACHE_SIZE = 1 << HOOK_IO_CACHE_BITS,
    RUN_GAP_US = 50,
    LEAST_PREEMPTED_US = 20,
};

_Static_assert((int)HOOK_IO_CONNECT == (int)IO_CONNECT && (int)HOOK_IO_SYNC == (int)IO_SYNC,
               "the hooks number operations as snapshots do");

static void look_ahead(struct descriptor_table *descriptors, const struct feed_process *process)
{
    for (size_t i = 0; i < process->threads.capacity; i++) {
        struct feed_thread *thread = (void *)(uintptr_t)process->threads.slots[i].value;
        struct pool_record record;

        if (thread && thread->has_record)
            descriptor_table_look_ahead(descriptors, &thread->record.fields);
        while (thread && pool_cursor_peek(&thread->cursor, &record))
            descriptor_table_look_ahead(descriptors, &record.fields);
    }
}

/* /proc shows the present. The records that are waiting tell whether that is as it was then. */
static struct descriptor_name look_up(struct descriptor_table *descriptors, struct catalog *catalog,
                                      const struct feed_process *process, int fd,
                                      uint64_t timestamp)
{
    char path[64];
    char link[PATH_MAX] = "";

    snprintf(path, sizeof path, "/proc/%u/fd/%d", process->owner.pid, fd);
    if (!process->has_inner_pid && !process->is_replaced &&
        readlink(path, link, sizeof link - 1) > 0)
        look_ahead(descriptors, process);
    return descriptor_table_adopt(descriptors, catalog, fd, timestamp, link);
}

uint32_t io_calls_object(struct io_calls *io, struct feed_process *process, int fd,
                         unsigned operation, uint64_t timestamp)
{
    struct catalog *catalog = &io->base.feed->persistent->catalog;
    struct io_process *own = consumer_process(&io->base, process);
    struct descriptor_name name = descriptor_table_find(&own->descriptors, fd, timestamp);

    if (!name.kind)
        name = look_up(&own->descriptors, catalog, process, fd, timestamp);
    return catalog_intern(
        catalog, TABLE_OBJECT,
        &(struct object_def){.address = operation, .kind = name.kind, .name = name.name});
}

void io_calls_add(struct io_calls *io, struct io_call call)
{
    struct hook_feed *feed = io->base.feed;

    if (call.is_accounted && call.result > 0) {
        uint64_t operation =
            catalog_object(&feed->persistent->catalog, call.object)->address & IO_OPERATION_MASK;

        io->kernel_io.seen[operation == IO_WRITE] += (uint64_t)call.result;
    }
    if (!feed->sampler->is_paused)
        io_totals_add(&io->totals, &feed->totals, feed->persistent, &call);
}

uint32_t io_calls_site(struct io_calls *io, struct feed_thread *thread)
{
    struct hook_feed *feed = io->base.feed;
    struct io_thread *own = consumer_thread(&io->base, thread);
    const struct hook_record *record = &thread->record.fields;
    uint32_t site = record->kind & HOOK_IO_HAS_STACK ? feed_site(feed, thread) : 0;

    if (record->kind & (HOOK_IO_CACHES_STACK | HOOK_IO_REUSES_STACK)) {
        vec_resize(&own->cached_sites, STACK_CACHE_SIZE);

        uint32_t *cached = &own->cached_sites.items[record->address % STACK_CACHE_SIZE];

        *cached = site = site ? site : *cached;
        io->reused_stacks += (record->kind & HOOK_IO_REUSES_STACK) && !feed->sampler->is_paused;
    }
    return site ? site : feed_marker_site(feed, thread, MARKER_UNKNOWN);
}

/* Being preempted during a call is not slow I/O. Returns the call's time without that, in cycles.
 */
static uint64_t find_duration(const struct hook_feed *feed, const struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    uint64_t duration = record->address >> HOOK_IO_CACHE_BITS;

    if (duration < feed_to_cycles(feed, LEAST_PREEMPTED_US))
        return duration;

    uint64_t end_ns =
        feed->horizon_ns - feed_to_ns(feed, feed->horizon - MIN(record->timestamp, feed->horizon));
    uint64_t preempted_ns = sampler_preempted_ns(
        feed->sampler, thread->tid, end_ns - MIN(feed_to_ns(feed, duration), end_ns), end_ns);

    return duration - MIN((uint64_t)((double)preempted_ns / feed->ns_per_cycle), duration);
}

void io_calls_apply(struct io_calls *io, struct feed_thread *thread)
{
    struct hook_feed *feed = io->base.feed;
    struct io_thread *own = consumer_thread(&io->base, thread);
    const struct hook_record *record = &thread->record.fields;
    uint64_t duration = record->address >> HOOK_IO_CACHE_BITS;
    unsigned operation = record->kind & HOOK_IO_OPERATION_MASK;

    if (operation >= IO_OPERATION_COUNT)
        return;

    struct io_call call = {.site = io_calls_site(io, thread),
                           .duration_ns = feed_to_ns(feed, find_duration(feed, thread)),
                           .result = (int64_t)record->amount,
                           .is_untimed = record->kind & HOOK_IO_IS_UNTIMED,
                           .is_accounted = record->kind & HOOK_IO_IS_ACCOUNTED};

    call.object = io_calls_object(io, thread->process, (int)record->detail, operation,
                                  record->timestamp - duration);
    io_calls_add(io, call);
    if (own->keeps_recent_calls && !call.is_untimed)
        recent_calls_add(&own->recent_calls,
                         (struct recent_call){record->timestamp, record->timestamp - duration,
                                              duration, call.site, call.object},
                         feed_to_cycles(feed, RUN_GAP_US));
}
