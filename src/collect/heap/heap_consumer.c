#include "collect/heap/heap_consumer.h"

#include "collect/heap/allocation_check.h"
#include "collect/heap/block_places.h"
#include "collect/heap/heap_estimate.h"

enum {
    MAX_WEIGHT = 1 << 22,
    SHORT_LIFE_US = 1000,
};

#define MAX_AMOUNT ((UINT64_C(1) << ALLOCATION_AMOUNT_BITS) - 1)

struct heap_feed {
    struct consumer base;
    struct heap_totals totals;
    struct allocation_check check;
    uint64_t short_life; /* in cycles */
    int64_t estimated;   /* allocations, in the open tick */
};

struct heap_pool {
    uint32_t slotless_releases; /* as last read */
};

struct heap_process {
    struct live_allocations live;
    struct block_places places;
    uint64_t lost_timestamp; /* releases were lost up to then */
};

_Static_assert(offsetof(struct heap_process, live) == 0, "allocation_check.h relies on it");

struct heap_thread {
    struct heap_estimate estimate;
    /* The slot's counters, as last read: */
    uint64_t skipped_count;
    uint64_t skipped_bytes;
    uint32_t dropped;
    uint32_t dropped_releases;
};

struct weight {
    uint64_t bytes;
    uint32_t count;
};

static void open_heap(struct consumer *self)
{
    struct heap_feed *heap = (struct heap_feed *)self;

    heap->totals.out = &self->feed->totals;
    heap->totals.birth = (uint32_t)(self->feed->tick_start_ns / TICK_NS);
    heap->short_life = feed_to_cycles(self->feed, SHORT_LIFE_US);
}

static void close_heap(struct consumer *self)
{
    heap_totals_free(&((struct heap_feed *)self)->totals);
}

static struct weight weigh_block(struct heap_feed *heap, struct feed_thread *thread, uint32_t site,
                                 uint64_t size_bytes)
{
    struct heap_thread *own = consumer_thread(&heap->base, thread);
    uint32_t cost = MIN(thread->record.fields.detail, MAX_WEIGHT);

    if (!cost || size_bytes > MAX_WEIGHT) {
        heap_totals_count(&heap->totals, site, size_bytes, 1, (int64_t)size_bytes);
        return (struct weight){size_bytes, 1};
    }

    struct heap_sample sample = {site, (uint32_t)size_bytes,
                                 cost / (double)hook_block_cost(size_bytes)};

    return (struct weight){(uint64_t)(sample.weight * (double)size_bytes + 0.5),
                           heap_estimate_add(&own->estimate, sample)};
}

static void acquire(struct heap_feed *heap, struct heap_process *own, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    bool is_thread = record->kind == ACQUIRED_THREAD;
    struct weight weight = {is_thread ? 0 : MIN(record->amount, MAX_AMOUNT), 1};

    if (heap->base.feed->sampler->is_paused || record->kind > ACQUIRED_THREAD)
        return;

    uint32_t site = feed_site(heap->base.feed, thread);

    if (record->kind == ACQUIRED_BLOCK) {
        block_places_add(&own->places, record->address, weight.bytes);
        weight = weigh_block(heap, thread, site, weight.bytes);
    }
    if (record->timestamp > own->lost_timestamp &&
        !(record->kind == ACQUIRED_BLOCK && (thread->process->owner.flags & SLOT_MISSES_RELEASES)))
        live_allocations_acquire(
            &own->live, &heap->totals, record->kind,
            (struct allocation){.key = record->address + 1,
                                .timestamp = is_thread ? record->amount : record->timestamp,
                                .bytes = weight.bytes,
                                .count = weight.count,
                                .site = site,
                                .birth = heap->totals.birth});
}

static void apply(struct consumer *self, struct feed_thread *thread)
{
    struct heap_feed *heap = (struct heap_feed *)self;
    struct heap_process *own = consumer_process(self, thread->process);

    if (thread->record.fields.type == HOOK_ACQUIRE)
        acquire(heap, own, thread);
    else
        live_allocations_release(&own->live, &heap->totals, &thread->record.fields,
                                 heap->short_life);
}

static void release_all(struct consumer *self, struct feed_process *process)
{
    struct heap_process *own = consumer_process(self, process);

    live_allocations_release_all(&own->live, &((struct heap_feed *)self)->totals, false);
}

/* Nothing tells which allocations the lost releases ended, so none that old may count as a leak. */
static void lose_releases(struct consumer *self, struct feed_process *process)
{
    struct heap_process *own = consumer_process(self, process);

    own->lost_timestamp = self->feed->horizon;
    release_all(self, process);
    tick_writer_add_notice(&self->feed->recorder->ticks,
                           "the hooks' buffer overflowed and releases were lost, so what was held "
                           "before then is no longer counted as live; raise --buffer");
}

static void check_losses(struct consumer *self)
{
    const struct hook_feed *feed = self->feed;

    for (size_t i = 0; i < feed->threads.count; i++) {
        struct feed_thread *thread = feed->threads.items[i];
        struct heap_thread *own = consumer_thread(self, thread);

        if (feed_take_growth(&own->dropped_releases,
                             SHARED_LOAD(thread->cursor.slot->dropped_releases)))
            lose_releases(self, thread->process);
    }
    for (size_t i = 0; i < feed->pools.count; i++) {
        struct feed_pool *pool = feed->pools.items[i];
        struct heap_pool *own = consumer_pool(self, pool);

        if (!feed_take_growth(&own->slotless_releases,
                              SHARED_LOAD(pool->reader.pool.header->slotless_releases)))
            continue;
        for (size_t j = 0; j < feed->processes.count; j++)
            if (feed->processes.items[j]->pool == pool)
                lose_releases(self, feed->processes.items[j]);
    }
}

/* Accounts for the allocations that have no record. */
static void settle_thread(struct consumer *self, struct feed_thread *thread)
{
    struct heap_feed *heap = (struct heap_feed *)self;
    struct heap_thread *own = consumer_thread(self, thread);
    struct heap_estimate *estimate = &own->estimate;
    struct pool_slot *slot = thread->cursor.slot;
    uint64_t count = (SHARED_LOAD(slot->skipped_count) & ~SLOT_WANTS_PLAN) - own->skipped_count;
    uint64_t bytes = SHARED_LOAD(slot->skipped_bytes) - own->skipped_bytes;
    uint32_t dropped = feed_take_growth(&own->dropped, SHARED_LOAD(slot->dropped));

    own->skipped_count += count;
    own->skipped_bytes += bytes;
    if (count)
        __atomic_fetch_or(&slot->skipped_count, SLOT_WANTS_PLAN, __ATOMIC_RELAXED);
    if (!self->feed->sampler->is_paused) {
        estimate->unassigned_count += count;
        estimate->unassigned_bytes += bytes;
        cells_add_to(&heap->estimated, (int64_t)(count + estimate->samples.count));
    }
    heap_estimate_settle(estimate, &heap->totals, dropped);

    /* Later samples can stand for the rest, if there are going to be any. */
    bool is_last = !thread->has_record && (thread->has_ended || !count);

    if ((estimate->unassigned_count || estimate->unassigned_bytes) &&
        (is_last || dropped || self->feed->is_stopped))
        heap_estimate_assign_rest(estimate, &heap->totals,
                                  feed_marker_site(self->feed, thread, MARKER_UNSAMPLED));
}

static void close_tick(struct consumer *self)
{
    struct heap_feed *heap = (struct heap_feed *)self;
    struct hook_feed *feed = self->feed;

    for (size_t i = 0; i < feed->threads.count; i++)
        settle_thread(self, feed->threads.items[i]);
    if (feed_wants(feed, COLLECTED_HEAP)) {
        allocation_check_advance(&heap->check, self, &heap->totals);
        if (feed->slot_flags & SLOT_SEES_HEAP)
            recorder_declare(feed->recorder, METRIC_ALLOC_COUNT);
        if (feed->has_hooks)
            recorder_declare(feed->recorder, METRIC_OPEN_FDS);
    }
    recorder_add_count(feed->recorder, METRIC_ESTIMATED, heap->estimated);
    heap->estimated = 0;
    heap_totals_flush(&heap->totals, feed->tick_end_ns);
}

static void keep_ids(struct consumer *self, struct catalog_copy *copy)
{
    for (size_t i = 0; i < self->feed->processes.count; i++)
        live_allocations_copy_sites(consumer_process(self, self->feed->processes.items[i]), copy);
}

static void forget(struct consumer *self)
{
    for (size_t i = 0; i < self->feed->processes.count; i++)
        release_all(self, self->feed->processes.items[i]);
    heap_totals_flush(&((struct heap_feed *)self)->totals, self->feed->tick_end_ns);
}

void heap_report_unseen(struct recorder *recorder, const char *reason, bool is_total)
{
    recorder_notice(recorder, NULL, "a heap can't be seen: %s", reason);
    recorder_note_missed(recorder, "heap_missed", reason);
    if (is_total)
        tick_writer_set_property(&recorder->ticks, "heap_unseen", reason);
}

static bool report_unseen(struct consumer *self, const char *reason)
{
    if (!feed_wants(self->feed, COLLECTED_HEAP))
        return false;
    heap_report_unseen(self->feed->recorder, reason, !(self->feed->slot_flags & SLOT_SEES_HEAP));
    return true;
}

static void begin_process(struct consumer *self, struct feed_process *process)
{
    const struct pool_owner *owner = &process->owner;
    struct error reason;

    if (!(owner->flags & SLOT_SEES_HEAP)) {
        error_format(&reason, "%s has its allocator inside the executable, where no hook reaches",
                     owner->name);
        report_unseen(self, reason.message);
    } else if ((owner->flags & SLOT_MISSES_RELEASES) && feed_wants(self->feed, COLLECTED_HEAP)) {
        recorder_notice(self->feed->recorder, "releases_missed",
                        "%s has an allocator whose code can't be redirected, so its blocks aren't "
                        "followed to their release; start it with `dprof run` to look for leaks",
                        owner->name);
    }
}

/* What the only named process holds at its exit stays live, since the recording ends there. So
 * does what a command's last descendant holds. */
static void end_process(struct consumer *self, struct feed_process *process)
{
    struct heap_process *own = consumer_process(self, process);
    pid_t pid = process->has_inner_pid ? 0 : (pid_t)process->owner.pid;

    if (process->is_replaced || !pid ||
        (pid != self->feed->only_pid && !sampler_ends_with(self->feed->sampler, pid)))
        live_allocations_release_all(&own->live, &((struct heap_feed *)self)->totals,
                                     !process->is_replaced);
}

static void free_process(struct consumer *self, struct feed_process *process)
{
    struct heap_process *own = consumer_process(self, process);

    live_allocations_free(&own->live);
    block_places_free(&own->places);
}

static void free_thread(struct consumer *self, struct feed_thread *thread)
{
    heap_estimate_free(&((struct heap_thread *)consumer_thread(self, thread))->estimate);
}

static const struct heap_process *find_process(const struct hook_feed *feed, pid_t pid)
{
    const struct feed_process *process = map_get_pointer(&feed->processes_by_pid, (uint64_t)pid);

    vec_for_each_value (const struct consumer *, consumer, &feed->consumers)
        if (process && consumer->ops == &heap_consumer)
            return consumer_process(consumer, process);
    return NULL;
}

const struct allocation_table *heap_find_blocks(const struct hook_feed *feed, pid_t pid)
{
    const struct heap_process *own = find_process(feed, pid);

    return own ? &own->live.tables[ACQUIRED_BLOCK] : NULL;
}

static uint32_t add_object(struct catalog *catalog, const char *kind, uint32_t site)
{
    struct object_def object = {.stack = catalog_series(catalog, site)->stack};

    object.kind = catalog_add_string(catalog, kind);
    return catalog_intern(catalog, TABLE_OBJECT, &object);
}

uint32_t heap_describe_address(const struct hook_feed *feed, pid_t pid, uint64_t address)
{
    const struct heap_process *own = find_process(feed, pid);
    struct catalog *catalog = &feed->persistent->catalog;

    if (!own)
        return 0;

    uint64_t start = block_places_find_large(&own->places, address);
    struct allocation block;
    const struct allocation *mapping = vec_floor(&own->live.mappings, address + 1);

    if (start && allocation_table_find(&own->live.tables[ACQUIRED_BLOCK], start + 1, &block) &&
        address < start + block.bytes)
        return add_object(catalog, OBJECT_BLOCK, block.site);
    if (mapping && address + 1 < mapping->key + mapping->bytes)
        return add_object(catalog, OBJECT_MAPPING, mapping->site);
    return block_places_is_near_small(&own->places, address)
               ? add_object(catalog, OBJECT_SMALL_BLOCKS, 0)
               : 0;
}

const struct consumer_ops heap_consumer = {
    .record_types = RECORD_BIT(HOOK_ACQUIRE) | RECORD_BIT(HOOK_RELEASE),
    .size_bytes = sizeof(struct heap_feed),
    .state_bytes = {sizeof(struct heap_pool), sizeof(struct heap_process),
                    sizeof(struct heap_thread)},
    .open = open_heap,
    .close = close_heap,
    .begin_round = check_losses,
    .apply = apply,
    .close_tick = close_tick,
    .keep_ids = keep_ids,
    .forget = forget,
    .report_unhooked = report_unseen,
    .begin_process = begin_process,
    .end_program = release_all,
    .end_process = end_process,
    .free_process = free_process,
    .end_thread = settle_thread,
    .free_thread = free_thread,
};
