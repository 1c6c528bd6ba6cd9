#include "collect/locks/lock_blame.h"

#include "collect/feed/thread_limit.h"
#include "collect/record/symbol_records.h"

#define MARKER_STILL_HELD "[still held]"

enum {
    MAX_CYCLE_THREADS = 64,
    DEADLOCK_US = 200000, /* how long each wait in a cycle must have lasted */
};

static uint64_t since(uint64_t timestamp, uint64_t earlier)
{
    return timestamp - MIN(earlier, timestamp);
}

static void add_time(struct hook_feed *feed, enum metric_id metric, uint32_t site, uint64_t cycles)
{
    if (!feed->sampler->is_paused)
        totals_add(&feed->totals, metric, site, 0, (int64_t)feed_to_ns(feed, cycles));
}

static void widen(const struct hook_feed *feed, uint64_t range[2], uint64_t cycles, bool is_over)
{
    uint64_t time_ns = MAX(feed_to_ns(feed, cycles), 1);

    if (feed->sampler->is_paused)
        return;
    range[0] = is_over && (!range[0] || time_ns < range[0]) ? time_ns : range[0];
    range[1] = MAX(range[1], time_ns);
}

static uint32_t site_on(struct hook_feed *feed, uint32_t site, uint32_t object)
{
    struct persistent *persistent = feed->persistent;
    struct series_def series = *catalog_series(&persistent->catalog, site);

    return persistent_object_site(persistent, series.thread, series.stack, object);
}

static void accrue(struct lock *lock, uint64_t timestamp)
{
    lock->unblamed += lock->waiter_count * since(timestamp, lock->accrued_timestamp);
    lock->accrued_timestamp = MAX(lock->accrued_timestamp, timestamp);
}

/* A record can come late, when the lock's clock is past its timestamp. The waiting that has accrued
 * in between is then taken back. */
static void count_wait(struct hook_feed *feed, struct lock_wait *wait, struct lock *lock,
                       uint64_t timestamp, bool is_over)
{
    timestamp = MAX(timestamp, wait->counted_timestamp);
    add_time(feed, METRIC_LOCK_WAIT, wait->site, timestamp - wait->counted_timestamp);
    wait->counted_timestamp = timestamp;
    if (!lock)
        return;
    accrue(lock, timestamp);
    widen(feed, lock->wait_range, timestamp - wait->start_timestamp, is_over);
    lock->is_touched = true;
    if (is_over) {
        lock->waiter_count--;
        lock->unblamed = since(lock->unblamed, lock->accrued_timestamp - timestamp);
    }
}

static void blame_late(struct hook_feed *feed, struct lock *lock)
{
    if (!lock->holder_site)
        return;
    add_time(feed, METRIC_LOCK_BLAME, lock->holder_site, lock->late);
    lock->late = 0;
}

void lock_blame_end_wait(struct consumer *self, struct feed_thread *thread, uint64_t timestamp)
{
    struct hook_feed *feed = self->feed;
    struct lock_thread *own = consumer_thread(self, thread);
    struct lock_wait *wait = &own->wait;
    struct lock *lock = locks_find(self, thread->process, wait->serial);

    if (!wait->serial)
        return;
    count_wait(feed, wait, lock, timestamp, true);
    wait->serial = 0;
    if (lock && lock->released_timestamp >= wait->start_timestamp) {
        lock->late += lock->unblamed;
        lock->unblamed = 0;
        blame_late(feed, lock);
    }
}

void lock_blame_begin_wait(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;
    struct lock_thread *own = consumer_thread(self, thread);
    const struct hook_record *record = &thread->record.fields;
    struct lock *lock = locks_find(self, thread->process, record->detail);

    lock_blame_end_wait(self, thread, record->timestamp);
    if (!lock)
        return;
    own->wait = (struct lock_wait){.serial = lock->serial,
                                   .site = site_on(feed, feed_site(feed, thread), lock->object),
                                   .start_timestamp = record->timestamp,
                                   .counted_timestamp = record->timestamp,
                                   .has_limit = record->kind};
    accrue(lock, record->timestamp);
    lock->unblamed += lock->accrued_timestamp - record->timestamp;
    lock->waiter_count++;
    if (record->address && !(thread->process->owner.flags & SLOT_HAS_FOREIGN_IDS))
        lock->found_owner = (pid_t)record->address;
    lock->is_touched = true;
    if (!feed->sampler->is_paused)
        totals_add(&feed->totals, METRIC_LOCK_CONTENDED,
                   persistent_object_site(feed->persistent, thread->site_id, 0, lock->object), 0,
                   1);
}

static void add_held_calls(struct hook_feed *feed, const struct lock_thread *own)
{
    struct persistent *persistent = feed->persistent;
    const struct catalog *catalog = &persistent->catalog;
    const struct lock_hold *hold = &own->hold;
    const struct recent_call *call;
    uint32_t file = 0;
    uint32_t object = 0;
    uint64_t start_timestamp = since(hold->timestamp, hold->duration);

    for (size_t age = 0, old_count = 0;
         old_count < RECENT_CALLS_JOINED && (call = recent_calls_at(own->recent_calls, age));
         age++) {
        uint64_t duration = recent_call_overlap(call, start_timestamp, hold->timestamp);

        old_count = call->timestamp <= start_timestamp ? old_count + 1 : 0;
        if (!duration)
            continue;
        if (call->object != file) {
            struct object_def def = *catalog_object(catalog, file = call->object);
            AUTO_FREE char *name = memory_format(
                "%s %s", catalog_string(catalog, catalog_object(catalog, hold->object)->name),
                catalog_string(catalog, def.name));

            object = persistent_object(persistent, "held-io", name, def.address);
        }
        add_time(feed, METRIC_LOCK_IO, site_on(feed, call->site, object), duration);
    }
}

static uint32_t find_holder(struct hook_feed *feed, struct feed_thread *thread)
{
    uint32_t site = feed_site(feed, thread);
    uint32_t stack =
        feed_extend_stack(feed, thread, catalog_series(&feed->persistent->catalog, site)->stack);

    return stack ? persistent_site(feed->persistent, thread->site_id, stack) : site;
}

void lock_blame_settle_hold(struct consumer *self, struct feed_thread *thread, bool has_stack)
{
    struct hook_feed *feed = self->feed;
    struct lock_thread *own = consumer_thread(self, thread);
    struct lock_hold *hold = &own->hold;
    struct lock *lock = locks_find(self, thread->process, hold->serial);

    if (!hold->serial)
        return;

    uint32_t site = site_on(feed,
                            has_stack ? find_holder(feed, thread)
                                      : feed_marker_site(feed, thread, MARKER_UNKNOWN),
                            hold->object);

    add_time(feed, METRIC_LOCK_HOLD, site, hold->weight);
    add_time(feed, METRIC_LOCK_BLAME, site, hold->blame);
    if (hold->is_waited_for && own->recent_calls)
        add_held_calls(feed, own);
    hold->serial = 0;
    if (!lock)
        return;
    lock->is_touched = true;
    if (hold->is_waited_for && lock->released_timestamp == hold->timestamp) {
        lock->holder_site = site;
        blame_late(feed, lock);
    }
}

void lock_blame_end_hold(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;
    struct lock_thread *own = consumer_thread(self, thread);
    const struct hook_record *record = &thread->record.fields;
    struct lock *lock = locks_find(self, thread->process, record->detail);

    lock_blame_settle_hold(self, thread, false);
    if (!lock)
        return;
    own->hold = (struct lock_hold){.serial = lock->serial,
                                   .object = lock->object,
                                   .timestamp = record->timestamp,
                                   .duration = record->address,
                                   .weight = record->amount,
                                   .is_waited_for = record->kind & HOLD_IS_WAITED_FOR};
    if (record->address)
        widen(feed, lock->hold_range, record->address, true);
    if (!own->hold.is_waited_for)
        return;
    accrue(lock, record->timestamp);

    /* A reader answers only for its own time, since another may have kept the waiters out. */
    uint64_t due = record->kind & HOLD_IS_SHARED
                       ? MIN(lock->unblamed, record->address * lock->waiter_count)
                       : lock->unblamed;

    own->hold.blame = due + lock->late;
    lock->unblamed -= due;
    lock->late = 0;
    lock->released_timestamp = record->timestamp;
    lock->holder_site = 0;
}

/* Waits can end with no release to blame: by a time limit, or when a holder's record was too short
 * to keep. While the lock is still held, its release will come. */
void lock_blame_settle(struct hook_feed *feed, struct lock *lock, bool is_final)
{
    if (!lock->unblamed && !(is_final && lock->late))
        return;

    struct persistent *persistent = feed->persistent;
    bool is_held = lock->waiter_count || locks_read(lock).depth;

    if (is_held && !is_final)
        return;

    uint32_t stack = symbol_records_marker(&persistent->catalog, 0,
                                           is_held ? MARKER_STILL_HELD : MARKER_UNKNOWN);

    add_time(feed, METRIC_LOCK_BLAME, persistent_object_site(persistent, 0, stack, lock->object),
             lock->unblamed + lock->late);
    lock->unblamed = lock->late = 0;
    lock->is_touched = true;
}

/* The thread that keeps this one waiting for good, or NULL. */
static const struct feed_thread *find_blocker(const struct consumer *self,
                                              const struct feed_thread *thread)
{
    const struct hook_feed *feed = self->feed;
    const struct lock_wait *wait = &((struct lock_thread *)consumer_thread(self, thread))->wait;
    const struct lock *lock = locks_find(self, thread->process, wait->serial);

    if (!lock || wait->has_limit ||
        since(feed->reached_timestamp, wait->start_timestamp) < feed_to_cycles(feed, DEADLOCK_US))
        return NULL;

    struct lock_entry entry = locks_read(lock);

    /* A thread that has just got its lock is the owner, since after its wait began. */
    return entry.since > feed->reached_timestamp
               ? NULL
               : locks_owner_of(feed, thread->process, lock, &entry);
}

static bool is_in_cycle(const struct consumer *self, const struct feed_thread *thread)
{
    const struct feed_thread *next = find_blocker(self, thread);

    for (unsigned i = 0; next && next != thread && i < MAX_CYCLE_THREADS; i++)
        next = find_blocker(self, next);
    return next == thread;
}

void lock_blame_settle_wait(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;
    struct lock_thread *own = consumer_thread(self, thread);
    struct lock_wait *wait = &own->wait;

    if (!wait->serial || thread->has_ended)
        return;
    count_wait(feed, wait, locks_find(self, thread->process, wait->serial), feed->reached_timestamp,
               false);
    if (feed->is_caught_up && !thread->has_record && !feed->sampler->is_paused &&
        is_in_cycle(self, thread)) {
        thread_limit_exempt(feed, thread);
        locks_add_span(feed, METRIC_LOCK_DEADLOCK, wait->site, wait->start_timestamp);
    }
}
