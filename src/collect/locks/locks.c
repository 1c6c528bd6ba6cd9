#include "collect/locks/locks.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "procfs/remote_memory.h"

enum {
    MAX_LOCKS_PER_ORIGIN = 1000,
    /* The stack of an origin with fewer isn't kept just to count them. */
    MIN_KEPT_ORIGIN_LOCKS = 16,
    MAX_LOCKS = 16384,
    MAX_ORIGINS = 1 << 16,
    MAX_USERS = 8192,
    RECENT_HOLD_US = 1000,
    RWLOCK_IS_WRITTEN = 2,
    SPIN_IS_FREE = 1,
};

#define USERS_INTERVAL_NS (3 * NS_PER_S)

static uint32_t find_origin_stack(struct hook_feed *feed, struct feed_thread *thread,
                                  enum lock_origin origin)
{
    uint32_t site = origin == ORIGIN_OTHER ? 0 : feed_site(feed, thread);
    uint32_t stack = catalog_series(&feed->persistent->catalog, site)->stack;
    uint32_t longer = origin == ORIGIN_STATIC ? feed_extend_stack(feed, thread, stack) : 0;

    return longer ? longer : stack;
}

/* Returns the number of the group that a lock from that stack joins, or 0 if it stands alone. */
static uint64_t find_group(struct process_locks *locks, uint32_t stack, uint64_t number)
{
    uint64_t count = map_get(&locks->origin_counts, stack) + 1;

    if (locks->origin_counts.count < MAX_ORIGINS)
        map_put(&locks->origin_counts, stack, count);
    if (count == MAX_LOCKS_PER_ORIGIN + 1)
        map_put(&locks->group_numbers, stack, number);
    return map_get(&locks->group_numbers, stack);
}

static void describe(struct locks_feed *self, struct feed_thread *thread, struct lock *lock)
{
    static const char *const kinds[] = {"mutex", "rwlock", "spin", "semaphore"};
    static const char *const origins[] = {"static", "init", "use", "other"};
    const struct hook_record *record = &thread->record.fields;
    struct persistent *persistent = self->base.feed->persistent;
    enum lock_origin origin = (record->kind >> 4) % ORIGIN_COUNT;
    uint32_t stack = find_origin_stack(self->base.feed, thread, origin);
    /* A program that follows an exec has the same pid and serials, so names have numbers of their
     * own. */
    uint64_t number = ++self->lock_count;
    uint64_t group =
        origin == ORIGIN_STATIC
            ? 0
            : find_group(consumer_process(&self->base, thread->process), stack, number);
    char name[64];

    snprintf(name, sizeof name, "%s:%u.%" PRIu64, group ? "group" : origins[origin],
             thread->process->owner.pid, group ? group : number);
    lock->object =
        persistent_object(persistent, kinds[lock->kind], name, group ? 0 : record->address);
    lock->origin_site = persistent_object_site(persistent, 0, stack, lock->object);
    lock->site = persistent_object_site(persistent, 0, 0, lock->object);
}

void locks_begin(struct locks_feed *self, struct feed_thread *thread)
{
    const struct hook_record *record = &thread->record.fields;
    const struct pool *pool = &thread->process->pool->reader.pool;
    struct process_locks *locks = consumer_process(&self->base, thread->process);
    uint64_t chunk = record->amount / LOCK_ENTRIES_PER_CHUNK;

    if (chunk >= pool->chunk_count || !record->detail || locks->all.count == MAX_LOCKS ||
        map_get(&locks->by_serial, record->detail))
        return;

    struct lock *lock = memory_zeroed(1, sizeof *lock);

    lock->entry = (const struct lock_entry *)(const void *)pool->chunks + record->amount;
    lock->serial = record->detail;
    lock->address = record->address;
    lock->kind = (record->kind & 15) % LOCK_KIND_COUNT;
    lock->index = locks->all.count;
    describe(self, thread, lock);
    vec_push(&locks->all, lock);
    map_put(&locks->by_serial, lock->serial, (uintptr_t)lock);
    map_put(&locks->chunks, chunk, true);
}

static void add_user(struct hook_feed *feed, struct lock *lock, uint32_t thread_id)
{
    totals_put(&feed->totals, METRIC_LOCK_USER,
               persistent_object_site(feed->persistent, thread_id, 0, lock->object), 0, 1);
    lock->is_touched = true;
}

void locks_use(struct consumer *self, struct feed_thread *thread)
{
    struct hook_feed *feed = self->feed;
    struct lock *lock = locks_find(self, thread->process, thread->record.fields.detail);

    if (!lock || map_get(&lock->users, thread->id))
        return;
    if (lock->users.count == MAX_USERS)
        map_free(&lock->users);
    map_put(&lock->users, thread->id, UINT64_C(1) << 32 | thread->ticket);
    lock->users_ns = lock->users_ns ? lock->users_ns : feed->tick_start_ns + 1;
    if (!feed->sampler->is_paused)
        add_user(feed, lock, thread->id);
}

static void restate_users(struct hook_feed *feed, const struct feed_process *process,
                          struct lock *lock)
{
    struct map old = lock->users;

    if (feed->tick_start_ns < lock->users_ns + USERS_INTERVAL_NS)
        return;
    lock->users_ns = feed->tick_start_ns;
    lock->users = (struct map){0};
    for (size_t i = 0; i < old.capacity; i++) {
        if (!old.slots[i].value || !map_get(&process->threads, (uint32_t)old.slots[i].value))
            continue;
        add_user(feed, lock, (uint32_t)old.slots[i].key);
        map_put(&lock->users, old.slots[i].key, old.slots[i].value);
    }
    map_free(&old);
}

static void write_range(struct hook_feed *feed, const struct lock *lock, enum metric_id metric,
                        uint64_t range[2])
{
    if (range[0])
        totals_put(&feed->totals, metric, lock->site, DETAIL_MINIMUM, (int64_t)range[0]);
    if (range[1])
        totals_put(&feed->totals, metric, lock->site, DETAIL_LARGEST, (int64_t)range[1]);
    range[0] = range[1] = 0;
}

void locks_add_counts(struct locks_feed *self, const struct feed_process *process,
                      struct lock *lock, const struct lock_entry *now)
{
    struct hook_feed *feed = self->base.feed;
    struct totals *totals = &feed->totals;
    struct lock_entry old = lock->known;

    lock->known = *now;
    lock->is_touched |=
        now->acquired != old.acquired || now->released != old.released || now->failed != old.failed;
    if (!lock->is_touched || feed->sampler->is_paused)
        return;
    restate_users(feed, process, lock);
    lock->is_touched = false;
    totals_put(totals, METRIC_LOCK_ACQUIRED, lock->origin_site, 0,
               (int64_t)(now->acquired - old.acquired));
    totals_add(totals, METRIC_LOCK_RELEASED, lock->site, 0,
               (int64_t)(now->released - old.released));
    totals_add(totals, METRIC_LOCK_FAILED, lock->site, 0, now->failed - old.failed);
    totals_add(totals, METRIC_LOCK_HELD, lock->site, 0,
               (int64_t)feed_to_ns(feed, now->held - old.held));
    totals_add(totals, METRIC_LOCK_ESTIMATED, lock->site, 0, now->estimates != old.estimates);
    self->has_estimated_holds |= now->estimates != old.estimates;
    write_range(feed, lock, METRIC_LOCK_WAIT_TIMES, lock->wait_range);
    write_range(feed, lock, METRIC_LOCK_HOLD_TIMES, lock->hold_range);
}

/* An entry that has gone to another lock has its last counts in a record that is still to come. */
struct lock_entry locks_read(const struct lock *lock)
{
    const struct lock_entry *entry = lock->entry;
    struct lock_entry now = {.released = SHARED_ACQUIRE(entry->released)};

    now.acquired = SHARED_ACQUIRE(entry->acquired);
    now.held = SHARED_ACQUIRE(entry->held);
    now.since = SHARED_ACQUIRE(entry->since);
    now.owner = SHARED_ACQUIRE(entry->owner);
    now.failed = SHARED_ACQUIRE(entry->failed);
    now.depth = SHARED_ACQUIRE(entry->depth);
    now.estimates = SHARED_ACQUIRE(entry->estimates);
    if (SHARED_ACQUIRE(entry->serial) == lock->serial)
        return now;
    now = lock->known;
    now.depth = 0;
    return now;
}

void locks_remove(struct process_locks *locks, struct lock *lock)
{
    struct lock *last = locks->all.items[--locks->all.count];

    locks->all.items[last->index = lock->index] = last;
    map_remove(&locks->by_serial, lock->serial);
    map_free(&lock->users);
    free(lock);
}

void locks_free(struct process_locks *locks)
{
    while (locks->all.count)
        locks_remove(locks, vec_last(&locks->all));
    vec_free(&locks->all);
    map_free(&locks->by_serial);
    map_free(&locks->chunks);
    map_free(&locks->origin_counts);
    map_free(&locks->group_numbers);
}

/* The start of glibc's locks. */
struct lock_words {
    uint32_t state;
    uint32_t count;
    uint32_t owner; /* of a mutex */
};

static bool denies_holder(const struct lock_words *words, enum lock_kind kind, uint32_t tid)
{
    if (kind == LOCK_MUTEX)
        return !words->state || (words->owner && words->owner != tid);
    return kind == LOCK_RWLOCK ? !(words->state & RWLOCK_IS_WRITTEN) : words->state == SPIN_IS_FREE;
}

/* An unlock through a pointer from before an attach passes the hooks by. A hold that has only just
 * begun may as well have ended by now, and is taken at its word. */
static bool has_unlocked(const struct hook_feed *feed, const struct feed_thread *thread,
                         const struct lock *lock, const struct lock_entry *entry)
{
    struct lock_words words;

    return !thread->has_ended &&
           entry->since + feed_to_cycles(feed, RECENT_HOLD_US) < feed->reached_timestamp &&
           remote_memory_read(thread->tid, lock->address, &words, sizeof words) == sizeof words &&
           denies_holder(&words, lock->kind, thread->cursor.slot->owner.tid);
}

/* A lock that got its entry only when someone waited for it was taken before that. */
const struct feed_thread *locks_owner_of(const struct hook_feed *feed,
                                         const struct feed_process *process,
                                         const struct lock *lock, const struct lock_entry *entry)
{
    if (entry->depth) {
        const struct feed_thread *owner = map_get_pointer(&process->threads, entry->owner);

        return owner && has_unlocked(feed, owner, lock, entry) ? NULL : owner;
    }
    for (size_t i = 0; !entry->acquired && lock->waiter_count && i < process->threads.capacity;
         i++) {
        const struct feed_thread *thread =
            (const struct feed_thread *)(uintptr_t)process->threads.slots[i].value;

        if (thread && thread->tid == lock->found_owner)
            return thread;
    }
    return NULL;
}

void locks_add_span(struct hook_feed *feed, enum metric_id metric, uint32_t site,
                    uint64_t start_timestamp)
{
    uint64_t end_ns = feed->tick_end_ns;
    uint64_t cycles = feed->reached_timestamp - MIN(start_timestamp, feed->reached_timestamp);
    uint64_t start_ms =
        (end_ns - MIN(feed_to_ns(feed, cycles), end_ns - feed->tick_start_ns)) / NS_PER_MS;

    totals_put(&feed->totals, metric, site, start_ms,
               (int64_t)((end_ns + NS_PER_MS - 1) / NS_PER_MS - start_ms));
}

static void copy_keys(struct map *map, struct catalog_copy *copy, enum table_id table,
                      uint64_t least_value)
{
    struct map old = *map;

    *map = (struct map){0};
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].value >= least_value)
            map_put(map, catalog_copy_entry(copy, table, (uint32_t)old.slots[i].key),
                    old.slots[i].value);
    map_free(&old);
}

void locks_copy_ids(struct process_locks *locks, struct catalog_copy *copy)
{
    vec_for_each_value (struct lock *, lock, &locks->all) {
        persistent_keep(copy, TABLE_OBJECT, &lock->object);
        persistent_keep(copy, TABLE_SERIES, &lock->origin_site);
        persistent_keep(copy, TABLE_SERIES, &lock->site);
        persistent_keep(copy, TABLE_SERIES, &lock->holder_site);
        copy_keys(&lock->users, copy, TABLE_THREAD, 1);
    }
    copy_keys(&locks->origin_counts, copy, TABLE_STACK, MIN_KEPT_ORIGIN_LOCKS);
    copy_keys(&locks->group_numbers, copy, TABLE_STACK, 1);
}
