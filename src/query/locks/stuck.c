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
    struct lock_state *locks; /* by their ids */
    struct thread_ending {
        uint32_t series; /* of the wait that it is in throughout, or 0 */
        uint32_t lock;   /* that is for, or 0 */
        bool has_run;
        bool is_deadlocked;
    } * threads;
};

static bool is_candidate(const struct query_engine *engine, uint32_t id)
{
    const struct series_role *role = query_role(engine, id);

    if (query_series(engine, id)->metric != METRIC_WAIT)
        return query_series(engine, id)->metric == METRIC_LOCK_WAIT && !role->is_parked;
    return role->state == STATE_LOCK_WAIT
               ? role->metric == METRIC_LOCK_WAIT
               : role->state == STATE_SLEEPING && role->purpose != PURPOSE_WORK &&
                     !strcmp(query_subject_of(engine, id), WAIT_WORD_FUTEX);
}

static void read_slice(struct ending *ending, const struct slice *slice)
{
    const struct query_engine *engine = ending->engine;

    vec_for_each_value (struct cell, cell, &slice->cells) {
        if (cell.series >= engine->series_flags.count)
            continue;

        const struct series_def *series = query_series(engine, cell.series);
        struct lock_state *lock = &ending->locks[lock_names_of_series(&engine->locks, cell.series)];

        if (series->thread && cell.value > 0 && is_candidate(engine, cell.series))
            map_put(&ending->waited_ns, cell.series,
                    map_get(&ending->waited_ns, cell.series) + (uint64_t)cell.value);
        else if (series->metric == METRIC_SWITCHES && cell.value)
            ending->threads[series->thread].has_run = true;
        else if ((series->metric == METRIC_LOCK_OWNED || series->metric == METRIC_FUTEX_OWNED) &&
                 !ending->length_ns && cells_span_reaches(cell, slice->end_ns))
            lock->owner = series->thread;
    }
    ending->length_ns += slice->end_ns - slice->start_ns;
}

static void note_taken(struct ending *ending, const struct slice *slice)
{
    const struct query_engine *engine = ending->engine;

    vec_for_each_value (struct cell, cell, &slice->cells)
        if (cell.value && cell.series < engine->series_flags.count &&
            query_series(engine, cell.series)->metric == METRIC_LOCK_ACQUIRED)
            ending->locks[lock_names_of_series(&engine->locks, cell.series)].is_accounted_for =
                true;
}

/* Waits end within the tick of an exit, so it only tells which locks were taken. */
static void read_ending(struct ending *ending)
{
    const struct query_engine *engine = ending->engine;
    const struct profile *profile = engine->profile;
    size_t first = profile_slice_at(profile, engine->query.range.from_ns);
    size_t alive_end = profile_slice_at(profile, query_alive_until_ns(engine));

    for (size_t i = MAX(profile_slice_at(profile, engine->query.range.to_ns), alive_end);
         i > first && ending->length_ns < STUCK_NS; i--) {
        note_taken(ending, &profile->slices.items[i - 1]);
        if (i <= alive_end)
            read_slice(ending, &profile->slices.items[i - 1]);
    }
    for (uint32_t id = 1; ending->length_ns >= STUCK_NS && id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);
        struct thread_ending *thread = &ending->threads[series->thread];
        uint32_t lock = lock_names_of_series(&engine->locks, id);
        bool is_hooked = series->metric == METRIC_LOCK_WAIT;

        if (map_get(&ending->waited_ns, id) >= ending->length_ns / 4 * 3 &&
            (is_hooked ? !ending->locks[lock].is_accounted_for
                       : !thread->has_run && !thread->series)) {
            thread->series = id;
            thread->lock = lock;
        }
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
        struct lock_state *lock = &ending->locks[lock_names_of_series(&ending->engine->locks, id)];

        if (series->metric == METRIC_LOCK_ACQUIRED)
            cells_add_to(&lock->unreleased, totals->items[id]);
        else if (series->metric == METRIC_LOCK_RELEASED)
            lock->unreleased = cells_subtract(lock->unreleased, totals->items[id]);
        else if (series->metric == METRIC_LOCK_USER)
            lock->has_stuck_user |= ending->threads[series->thread].lock &&
                                    ending->threads[series->thread].lock != series->object;
    }
}

/* A semaphore that nobody has taken only signals. An owner that runs or sleeps will go on. */
static bool may_never_come(const struct ending *ending, uint32_t object)
{
    const struct lock_state *lock = &ending->locks[object];
    const struct thread_usage *owner = &ending->engine->usage.threads.items[lock->owner];

    if (!strcmp(ending->engine->locks.by_id.items[object].kind, "semaphore"))
        return lock->unreleased > 0 && lock->has_stuck_user;
    return !lock->owner || has_ended(ending, lock->owner) ||
           !(owner->state == STATE_RUNNING || owner->state == STATE_RUNNABLE ||
             owner->state == STATE_DISK || !strcmp(owner->subject, WAIT_WORD_TIMER));
}

stuck_vec stuck_find(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct ending ending = {
        .engine = engine,
        .catalog = catalog,
        .locks = memory_zeroed(engine->locks.by_id.count + 1, sizeof *ending.locks),
        .threads = memory_zeroed(catalog_count(catalog, TABLE_THREAD), sizeof *ending.threads)};
    stuck_vec stuck = {0};
    struct deadlocks found = deadlocks_find(engine->profile, engine->query.range);

    vec_for_each (const struct deadlock_link, link, &found.links) {
        ending.locks[lock_names_find(&engine->locks, link->lock)].is_accounted_for = true;
        ending.threads[link->thread].is_deadlocked = true;
    }
    read_ending(&ending);
    read_history(&ending);
    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        const struct thread_ending *thread = &ending.threads[id];
        bool is_for_lock = thread->lock && may_never_come(&ending, thread->lock);

        if (thread->series && !thread->is_deadlocked && (is_for_lock || !thread->lock) &&
            query_matches_thread(&engine->query.only, catalog, id))
            vec_push(&stuck,
                     (struct stuck_thread){
                         thread->series, thread->lock,
                         thread->lock ? ending.locks[thread->lock].owner : 0, !is_for_lock,
                         thread->lock &&
                             ending.threads[ending.locks[thread->lock].owner].is_deadlocked});
    }
    map_free(&ending.waited_ns);
    free(ending.locks);
    free(ending.threads);
    vec_free(&found.links);
    return stuck;
}
