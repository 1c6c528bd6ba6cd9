#include "collect/io/io_consumer.h"

#include "collect/io/async_io.h"
#include "collect/io/uring_events.h"
#include "store/io_object.h"

enum {
    MAX_FORKS = 256, /* whose children haven't reported yet */
};

/* The descriptors that a child is about to inherit. */
struct pending_fork {
    uint64_t serial;
    const struct feed_pool *pool;
    struct descriptor_table descriptors;
};

struct io_feed {
    struct io_calls calls;
    struct uring_events rings;
    struct listeners listeners;
    VEC(struct pending_fork) forks;
};

struct io_pool {
    uint64_t hooks_read_bytes; /* as last read */
};

static void open_io(struct consumer *self)
{
    struct io_feed *io = (struct io_feed *)self;

    io->rings.io = &io->calls;
    kernel_io_open(&io->calls.kernel_io, self->feed->only_pid);
}

static void close_io(struct consumer *self)
{
    struct io_feed *io = (struct io_feed *)self;

    for (size_t i = 0; i < io->forks.count; i++)
        descriptor_table_free(&io->forks.items[i].descriptors);
    vec_free(&io->forks);
    listeners_free(&io->listeners);
    uring_events_free(&io->rings);
    io_totals_free(&io->calls.totals);
    kernel_io_close(&io->calls.kernel_io);
}

static void begin_round(struct consumer *self)
{
    uring_events_read(&((struct io_feed *)self)->rings);
}

static void apply_fork(struct io_feed *io, struct io_process *own, struct feed_thread *thread)
{
    struct pending_fork fork = {.serial = thread->record.fields.amount,
                                .pool = thread->process->pool};

    if (thread->record.fields.type == HOOK_FORK) {
        if (io->forks.count == MAX_FORKS) {
            descriptor_table_free(&io->forks.items[0].descriptors);
            memmove(io->forks.items, io->forks.items + 1, --io->forks.count * sizeof fork);
        }
        descriptor_table_copy(&fork.descriptors, &own->descriptors);
        vec_push(&io->forks, fork);
        return;
    }
    for (size_t i = 0; i < io->forks.count; i++) {
        struct pending_fork *known = &io->forks.items[i];

        if (known->serial == fork.serial && known->pool == fork.pool) {
            descriptor_table_free(&own->descriptors);
            own->descriptors = known->descriptors;
            memmove(known, known + 1, (--io->forks.count - i) * sizeof fork);
            return;
        }
    }
}

static void apply(struct consumer *self, struct feed_thread *thread)
{
    struct io_feed *io = (struct io_feed *)self;
    struct feed_process *process = thread->process;
    struct io_process *own = consumer_process(self, process);
    const struct hook_record *record = &thread->record.fields;
    struct catalog *catalog = &self->feed->persistent->catalog;

    switch (record->type) {
    case HOOK_RELEASE:
        if (record->kind == ACQUIRED_DESCRIPTOR)
            descriptor_table_close(&own->descriptors, record);
        break;
    case HOOK_IO:
        io_calls_apply(&io->calls, thread);
        break;
    case HOOK_NAME:
        if (record->kind == NAMING_LOCAL)
            descriptor_table_find_listener(&own->descriptors, catalog, &thread->record,
                                           &io->listeners,
                                           process->has_inner_pid ? 0 : (pid_t)process->owner.pid);
        else
            descriptor_table_name(&own->descriptors, catalog, &thread->record);
        break;
    case HOOK_SUBMIT:
        async_io_submit(&io->calls, thread);
        break;
    case HOOK_COMPLETE:
        async_io_complete(
            &io->calls, process, record->address,
            (struct completion){record->timestamp, (int64_t)record->amount, record->kind});
        break;
    case HOOK_RINGS:
        uring_events_answer(&io->rings, thread);
        break;
    default:
        apply_fork(io, own, thread);
        break;
    }
}

static void apply_events(struct consumer *self, uint64_t timestamp)
{
    uring_events_apply(&((struct io_feed *)self)->rings, timestamp);
}

/* A call that the kernel has counted may not have its record yet. So each tick compares with the
 * reading of the tick before, and only the last with a new one. */
static void record_unattributed(struct io_calls *io)
{
    struct hook_feed *feed = io->base.feed;
    struct persistent *persistent = feed->persistent;

    for (size_t i = 0; i < feed->pools.count; i++) {
        struct feed_pool *pool = feed->pools.items[i];
        struct io_pool *own = consumer_pool(&io->base, pool);
        uint64_t read_bytes = SHARED_LOAD(pool->reader.pool.header->own_read_bytes);

        io->kernel_io.seen[IO_READ] += read_bytes - own->hooks_read_bytes;
        own->hooks_read_bytes = read_bytes;
    }
    for (unsigned operation = IO_READ; feed->is_caught_up && operation <= IO_WRITE; operation++) {
        uint64_t bytes = kernel_io_take_unseen(&io->kernel_io, operation);

        if (bytes && !feed->sampler->is_paused) {
            uint32_t object =
                persistent_object(persistent, "unattributed", "[unattributed]", operation);

            totals_put(&feed->totals, METRIC_IO_UNATTRIBUTED,
                       persistent_object_site(persistent, 0, 0, object), 0, (int64_t)bytes);
        }
    }
    if (!feed->is_stopped)
        kernel_io_read(&io->kernel_io, &feed->sampler->target, false);
}

static void close_tick(struct consumer *self)
{
    struct io_feed *io = (struct io_feed *)self;
    struct hook_feed *feed = self->feed;

    recorder_add_count(feed->recorder, METRIC_IO_ESTIMATED, io->calls.reused_stacks);
    io->calls.reused_stacks = 0;
    io_totals_flush(&io->calls.totals, &feed->totals);
    if (!feed_wants(feed, COLLECTED_IO) || !feed->has_hooks)
        return;
    recorder_declare(feed->recorder, METRIC_IO_COUNT);
    for (size_t i = 0; i < feed->processes.count; i++)
        uring_events_search(&io->rings, feed->processes.items[i]);
    record_unattributed(&io->calls);
}

static void keep_ids(struct consumer *self, struct catalog_copy *copy)
{
    struct io_feed *io = (struct io_feed *)self;

    for (size_t i = 0; i < self->feed->processes.count; i++) {
        struct io_process *own = consumer_process(self, self->feed->processes.items[i]);

        descriptor_table_copy_ids(&own->descriptors, copy);
        requests_copy_ids(&own->requests, copy);
    }
    for (size_t i = 0; i < self->feed->threads.count; i++) {
        struct io_thread *own = consumer_thread(self, self->feed->threads.items[i]);

        for (size_t j = 0; j < own->cached_sites.count; j++)
            persistent_keep(copy, TABLE_SERIES, &own->cached_sites.items[j]);
        for (size_t j = 0; j < own->recent_calls.ring.count; j++) {
            persistent_keep(copy, TABLE_SERIES, &own->recent_calls.ring.items[j].site);
            persistent_keep(copy, TABLE_OBJECT, &own->recent_calls.ring.items[j].object);
        }
    }
    for (size_t i = 0; i < io->forks.count; i++)
        descriptor_table_copy_ids(&io->forks.items[i].descriptors, copy);
    uring_events_copy_ids(&io->rings, copy);
}

/* What a process did before it got the hooks is not to count as unattributed. */
static void switch_hooks(struct consumer *self, bool is_on)
{
    struct kernel_io *kernel_io = &((struct io_calls *)self)->kernel_io;

    kernel_io_read(kernel_io, &self->feed->sampler->target, true);
    for (unsigned operation = IO_READ; is_on && operation <= IO_WRITE; operation++)
        kernel_io_take_unseen(kernel_io, operation);
}

static void end_process(struct consumer *self, struct feed_process *process)
{
    struct io_process *own = consumer_process(self, process);

    if (own->rings == RINGS_ARE_TRACED) {
        uring_events_read(&((struct io_feed *)self)->rings);
        apply_events(self, UINT64_MAX);
    }
}

static void free_process(struct consumer *self, struct feed_process *process)
{
    struct io_process *own = consumer_process(self, process);

    descriptor_table_free(&own->descriptors);
    requests_free(&own->requests);
}

static void free_thread(struct consumer *self, struct feed_thread *thread)
{
    struct io_thread *own = consumer_thread(self, thread);

    vec_free(&own->cached_sites);
    vec_free(&own->recent_calls.ring);
}

static void move_sites(struct consumer *self, struct feed_thread *thread)
{
    struct io_thread *own = consumer_thread(self, thread);

    for (size_t i = 0; i < own->cached_sites.count; i++)
        persistent_move_site(self->feed->persistent, &own->cached_sites.items[i], thread->id);
}

const struct consumer_ops io_consumer = {
    .record_types = RECORD_BIT(HOOK_RELEASE) | RECORD_BIT(HOOK_NAME) | RECORD_BIT(HOOK_FORK) |
                    RECORD_BIT(HOOK_FORKED) | RECORD_BIT(HOOK_IO) | RECORD_BIT(HOOK_SUBMIT) |
                    RECORD_BIT(HOOK_COMPLETE) | RECORD_BIT(HOOK_RINGS),
    .size_bytes = sizeof(struct io_feed),
    .state_bytes = {sizeof(struct io_pool), sizeof(struct io_process), sizeof(struct io_thread)},
    .open = open_io,
    .close = close_io,
    .begin_round = begin_round,
    .apply = apply,
    .apply_events = apply_events,
    .close_tick = close_tick,
    .keep_ids = keep_ids,
    .switch_hooks = switch_hooks,
    .end_process = end_process,
    .free_process = free_process,
    .free_thread = free_thread,
    .move_sites = move_sites,
};

const struct recent_calls *io_keep_recent_calls(const struct hook_feed *feed,
                                                const struct feed_thread *thread)
{
    for (size_t i = 0; i < feed->consumers.count; i++) {
        if (feed->consumers.items[i]->ops == &io_consumer) {
            struct io_thread *own = consumer_thread(feed->consumers.items[i], thread);

            own->keeps_recent_calls = true;
            return &own->recent_calls;
        }
    }
    return NULL;
}
