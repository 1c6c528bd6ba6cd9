/* Turns the records and counters of locks into cells. */
#include "collect/io/io_consumer.h"
#include "collect/locks/lock_blame.h"

static void finish_lock(struct consumer *self, struct feed_process *process, struct lock *lock,
                        const struct lock_entry *last)
{
    lock_blame_settle(self->feed, lock, true);
    locks_add_counts((struct locks_feed *)self, process, lock, last);
    locks_remove(consumer_process(self, process), lock);
}

static void end_lock(struct consumer *self, struct feed_thread *thread)
{
    struct lock *lock = locks_find(self, thread->process, thread->record.fields.detail);
    struct lock_entry last;

    if (!lock || thread->record.payload_bytes < sizeof last)
        return;
    memcpy(&last, thread->record.payload, sizeof last);
    finish_lock(self, thread->process, lock, &last);
}

static void apply(struct consumer *self, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    struct lock_thread *own = consumer_thread(self, thread);

    if (record->type == HOOK_LOCK_USE && !own->recent_calls)
        own->recent_calls = io_keep_recent_calls(self->feed, thread);
    if (record->type == HOOK_LOCK_BEGIN)
        locks_begin((struct locks_feed *)self, thread);
    else if (record->type == HOOK_LOCK_END)
        end_lock(self, thread);
    else if (record->type == HOOK_LOCK_USE)
        locks_use(self, thread);
    else if (record->type == HOOK_WAIT)
        lock_blame_begin_wait(self, thread);
    else if (record->type == HOOK_WAIT_END)
        lock_blame_end_wait(self, thread, record->timestamp);
    else if (record->type == HOOK_HOLD)
        lock_blame_end_hold(self, thread);
    else
        lock_blame_settle_hold(self, thread, record->detail == own->hold.serial);
}

/* Adds the tick's counts and owners. */
static void poll_process(struct consumer *self, struct feed_process *process)
{
    struct hook_feed *feed = self->feed;
    const struct process_locks *locks = consumer_process(self, process);

    for (size_t i = 0; i < locks->all.count; i++) {
        struct lock *lock = locks->all.items[i];
        struct lock_entry now = locks_read(lock);
        const struct feed_thread *owner = locks_owner_of(feed, process, lock, &now);

        lock_blame_settle(feed, lock, feed->is_stopped);
        if (owner && !feed->sampler->is_paused) {
            locks_add_span(feed, METRIC_LOCK_OWNED,
                           persistent_object_site(feed->persistent, owner->id, 0, lock->object),
                           now.since ? now.since : feed->reached_timestamp);
            lock->is_touched = true;
        }
        locks_add_counts((struct locks_feed *)self, process, lock, &now);
    }
}

static void close_tick(struct consumer *self)
{
    struct locks_feed *locks = (struct locks_feed *)self;
    struct hook_feed *feed = self->feed;

    for (size_t i = 0; i < feed->threads.count; i++)
        lock_blame_settle_wait(self, feed->threads.items[i]);
    for (size_t i = feed->processes.count; i--;)
        poll_process(self, feed->processes.items[i]);
    if (feed->has_hooks && feed_wants(feed, COLLECTED_LOCKS))
        recorder_declare(feed->recorder, METRIC_LOCK_WAIT);
    recorder_add_count(feed->recorder, METRIC_LOCK_ESTIMATED, locks->has_estimated_holds);
    /* Hooks that estimate holds need a quick heartbeat. */
    self->is_busy = locks->has_estimated_holds;
    locks->has_estimated_holds = false;
}

static void keep_ids(struct consumer *self, struct catalog_copy *copy)
{
    for (size_t i = 0; i < self->feed->processes.count; i++)
        locks_copy_ids(consumer_process(self, self->feed->processes.items[i]), copy);
    for (size_t i = 0; i < self->feed->threads.count; i++) {
        struct lock_thread *own = consumer_thread(self, self->feed->threads.items[i]);

        persistent_keep(copy, TABLE_SERIES, &own->wait.site);
        persistent_keep(copy, TABLE_OBJECT, &own->hold.object);
    }
}

/* Adds the last counts, and frees the entries' chunks. */
static void end_process(struct consumer *self, struct feed_process *process)
{
    const struct process_locks *locks = consumer_process(self, process);

    while (locks->all.count) {
        struct lock_entry last = locks_read(vec_last(&locks->all));

        finish_lock(self, process, vec_last(&locks->all), &last);
    }
    for (size_t i = 0; i < locks->chunks.capacity; i++)
        if (locks->chunks.slots[i].value)
            pool_give_back(process->pool->reader.pool.taken_chunks,
                           (uint32_t)locks->chunks.slots[i].key);
}

static void free_process(struct consumer *self, struct feed_process *process)
{
    locks_free(consumer_process(self, process));
}

static void end_thread(struct consumer *self, struct feed_thread *thread)
{
    lock_blame_end_wait(self, thread, 0);
    lock_blame_settle_hold(self, thread, false);
}

static void move_sites(struct consumer *self, struct feed_thread *thread)
{
    struct lock_thread *own = consumer_thread(self, thread);

    persistent_move_site(self->feed->persistent, &own->wait.site, thread->id);
}

const struct consumer_ops locks_consumer = {
    .record_types = RECORD_BIT(HOOK_LOCK_BEGIN) | RECORD_BIT(HOOK_LOCK_END) |
                    RECORD_BIT(HOOK_LOCK_USE) | RECORD_BIT(HOOK_WAIT) | RECORD_BIT(HOOK_WAIT_END) |
                    RECORD_BIT(HOOK_HOLD) | RECORD_BIT(HOOK_HOLDER),
    .size_bytes = sizeof(struct locks_feed),
    .state_bytes = {.process = sizeof(struct process_locks), .thread = sizeof(struct lock_thread)},
    .apply = apply,
    .close_tick = close_tick,
    .keep_ids = keep_ids,
    .end_process = end_process,
    .free_process = free_process,
    .end_thread = end_thread,
    .move_sites = move_sites,
};
