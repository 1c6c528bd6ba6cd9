#include "query/locks/stuck.h"

#include "base/wait_words.h"
#include "query/locks/deadlocks.h"

#define STUCK_NS (500 * NS_PER_MS)

struct lock_state {
    bool is_accounted_for; /* it was taken in the last moments, or is in a known deadlock */
    bool has_stuck_user;   /* another than its waiter */
    uint32_t owner;
    int64_t unreleased;
};

/* What the last moments of a range show. */
struct ending {
    const struct query_engine *engine;
    const struct catalog *catalog;
    uint64_t length_ns;
    struct map waited_ns;     /* by series */
    struct lock_state *locks; /* by object */
    uint32_t *awaited;        /* by thread: the lock that it waits for throughout, or 0 */
};

static void read_slice(struct ending *ending, const struct slice *slice)
{
    for (size_t i = 0; i < slice->cells.count; i++) {
        struct cell cell = slice->cells.items[i];
        const struct series_def *series = catalog_series(ending->catalog, cell.series);

        if (series->metric == METRIC_LOCK_WAIT && series->thread && cell.value > 0)
            map_put(&ending->waited_ns, cell.series,
                    map_get(&ending->waited_ns, cell.series) + (uint64_t)cell.value);
        else if (series->metric == METRIC_LOCK_ACQUIRED && cell.value)
            ending->locks[series->object].is_accounted_for = true;
        else if (series->metric == METRIC_LOCK_OWNED && !ending->length_ns &&
                 series->thread < ending->engine->usage.threads.count &&
                 cells_span_reaches(cell, slice->end_ns))
            ending->locks[series->object].owner = series->thread;
    }
    ending->length_ns += slice->end_ns - slice->start_ns;
}

/* The tick of an exit is left out, since waits end within it. */
static void read_ending(struct ending *ending)
{
    const struct query_engine *engine = ending->engine;
    const struct profile *profile = engine->profile;
    size_t first = profile_slice_at(profile, engine->query.range.from_ns);

    for (size_t i = profile_slice_at(profile, query_alive_until_ns(engine));
         i > first && ending->length_ns < STUCK_NS; i--)
        read_slice(ending, &profile->slices.items[i - 1]);
    for (uint32_t id = 1; ending->length_ns >= STUCK_NS && id < engine->series_flags.count; id++) {
        const struct series_def *series = catalog_series(ending->catalog, id);

        if (series->metric == METRIC_LOCK_WAIT && !ending->locks[series->object].is_accounted_for &&
            map_get(&ending->waited_ns, id) >= ending->length_ns / 4 * 3)
            ending->awaited[series->thread] = series->object;
    }
}

static bool has_ended(const struct ending *ending, uint32_t thread)
{
    uint64_t end_ns = catalog_thread(ending->catalog, thread)->facts.end_ns;

    return end_ns && end_ns + STUCK_NS < ending->engine->sums.covered.to_ns;
}

/* A semaphore has no owner, so its other users stand in for one. */
static void read_history(struct ending *ending)
{
    const i64_vec *totals = &ending->engine->profile->series_totals;

    for (uint32_t id = 1; id < MIN(totals->count, ending->engine->series_flags.count); id++) {
        const struct series_def *series = catalog_series(ending->catalog, id);
        struct lock_state *lock = &ending->locks[series->object];

        if (series->metric == METRIC_LOCK_ACQUIRED)
            cells_add_to(&lock->unreleased, totals->items[id]);
        else if (series->metric == METRIC_LOCK_RELEASED)
            lock->unreleased = cells_subtract(lock->unreleased, totals->items[id]);
        else if (series->metric == METRIC_LOCK_USER)
            lock->has_stuck_user |= ending->awaited[series->thread] &&
                                    ending->awaited[series->thread] != series->object;
    }
}

/* A semaphore that nobody has taken only signals. An owner that runs or sleeps will go on. */
static bool may_never_come(const struct ending *ending, uint32_t object)
{
    const struct lock_state *lock = &ending->locks[object];
    const struct thread_usage *owner = &ending->engine->usage.threads.items[lock->owner];
    const char *kind =
        catalog_string(ending->catalog, catalog_object(ending->catalog, object)->kind);

    if (!strcmp(kind, "semaphore"))
        return lock->unreleased > 0 && lock->has_stuck_user;
    return !lock->owner || has_ended(ending, lock->owner) ||
           !(owner->state == STATE_RUNNING || owner->state == STATE_RUNNABLE ||
             owner->state == STATE_DISK || !strcmp(owner->subject, WAIT_WORD_TIMER));
}

struct stuck_threads stuck_find(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct ending ending = {
        .engine = engine,
        .catalog = catalog,
        .locks = memory_zeroed(catalog_count(catalog, TABLE_OBJECT), sizeof *ending.locks),
        .awaited = memory_zeroed(catalog_count(catalog, TABLE_THREAD), sizeof *ending.awaited)};
    struct stuck_threads stuck = {0};
    struct deadlocks found = deadlocks_find(engine->profile, engine->query.range);

    for (size_t i = 0; i < found.links.count; i++)
        ending.locks[found.links.items[i].lock].is_accounted_for = true;
    read_ending(&ending);
    read_history(&ending);
    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        if (ending.awaited[id] && query_matches_thread(&engine->query.only, catalog, id) &&
            may_never_come(&ending, ending.awaited[id])) {
            stuck.count++;
            stuck.lock = stuck.lock ? stuck.lock : ending.awaited[id];
        }
    }
    map_free(&ending.waited_ns);
    free(ending.locks);
    free(ending.awaited);
    vec_free(&found.links);
    return stuck;
}
