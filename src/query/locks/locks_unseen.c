/* Gaps in locks: the waits that the hooks saw, against those in which the kernel found threads. */
#include "query/unseen/gap.h"

#include "base/short_name.h"
#include "base/text.h"
#include "base/wait_words.h"
#include "query/locks/lock_sums.h"
#include "query/locks/parts.h"
#include "query/locks/stuck.h"
#include "query/tree/wrappers.h"

enum {
    NOTABLE_FRACTION = 50, /* of a thread's time */
    SITE_WIDTH = 40,
};

#define NOTABLE_NS ((int64_t)(100 * NS_PER_MS))

enum wait_class {
    WAIT_IS_OTHER,
    WAIT_IS_HOOKABLE,   /* for a lock, in a function that has a hook */
    WAIT_IS_UNHOOKABLE, /* for a lock, elsewhere */
    WAIT_IS_RAW,        /* on a futex, in no function that is known */
    WAIT_IS_HOOKED,     /* as the hooks timed it */
    WAIT_CLASS_COUNT,
};

struct thread_waits {
    int64_t time_ns[WAIT_CLASS_COUNT];
    uint32_t heaviest[WAIT_CLASS_COUNT]; /* a series */
};

static bool has_hook(const char *name)
{
    name += strspn(name, "_");
    return text_starts_with(name, "pthread_mutex_") || text_starts_with(name, "pthread_rwlock_") ||
           text_starts_with(name, "mtx_") || strstr(name, "sem_");
}

static enum wait_class classify_wait(const struct query_engine *engine, uint32_t series)
{
    const struct call_tree *tree = &engine->tree;
    enum thread_state state = query_state_of(engine, series);

    if (query_metric_of(engine, series) == METRIC_LOCK_WAIT)
        return WAIT_IS_OTHER;
    if (state == STATE_LOCK_WAIT)
        return has_hook(call_tree_name_at(
                   tree, wrappers_find_call(tree, engine->series_nodes.items[series])))
                   ? WAIT_IS_HOOKABLE
                   : WAIT_IS_UNHOOKABLE;
    return state == STATE_SLEEPING && query_role(engine, series)->purpose == PURPOSE_UNKNOWN &&
                   !strcmp(query_subject_of(engine, series), WAIT_WORD_FUTEX)
               ? WAIT_IS_RAW
               : WAIT_IS_OTHER;
}

/* The kernel takes a wait for a spin lock as running. */
static enum wait_class classify(const struct query_engine *engine, uint32_t id)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct series_def *series = query_series(engine, id);

    if (series->metric != METRIC_LOCK_WAIT)
        return series->metric == METRIC_WAIT ? classify_wait(engine, id) : WAIT_IS_OTHER;

    const char *kind = catalog_string(catalog, catalog_object(catalog, series->object)->kind);

    return query_metric_of(engine, id) && strcmp(kind, "spin") != 0 ? WAIT_IS_HOOKED
                                                                    : WAIT_IS_OTHER;
}

/* Returns them by thread. The caller frees that. */
static struct thread_waits *gather_waits(const struct query_engine *engine)
{
    const int64_t *values = engine->sums.values.items;
    struct thread_waits *threads = memory_zeroed(engine->usage.threads.count, sizeof *threads);

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        enum wait_class class = values[id] > 0 ? classify(engine, id) : WAIT_IS_OTHER;
        struct thread_waits *own = &threads[query_series(engine, id)->thread];

        if (!class)
            continue;
        cells_add_to(&own->time_ns[class], values[id]);
        if (values[id] > values[own->heaviest[class]])
            own->heaviest[class] = id;
    }
    return threads;
}

struct missed {
    int64_t time_ns;
    int64_t life_ns; /* of the threads that waited */
    int64_t thread_count;
    uint32_t heaviest;
};

static void add_missed(const struct query_engine *engine, struct missed *missed, uint32_t thread,
                       int64_t time_ns, uint32_t series)
{
    int64_t life_ns = usage_total_ns(&engine->usage.threads.items[thread]);

    if (time_ns <= 0 || time_ns < life_ns / NOTABLE_FRACTION)
        return;
    cells_add_to(&missed->time_ns, time_ns);
    cells_add_to(&missed->life_ns, life_ns);
    missed->thread_count++;
    if (engine->sums.values.items[series] > engine->sums.values.items[missed->heaviest])
        missed->heaviest = series;
}

/* The kernel's waits are sampled, so where the hooks could see them too, only a wide gap counts.
 * `shared_ns` is what the hooks timed for brief threads together. */
static void compare_thread(const struct query_engine *engine, struct missed *missed,
                           uint32_t thread, const struct thread_waits *own, int64_t *shared_ns)
{
    int64_t hookable_ns = own->time_ns[WAIT_IS_HOOKABLE];
    int64_t other_ns = own->time_ns[WAIT_IS_UNHOOKABLE];
    int64_t excess_ns = cells_subtract(hookable_ns, own->time_ns[WAIT_IS_HOOKED]);
    int64_t taken_ns = MAX(MIN(excess_ns, *shared_ns), 0);

    *shared_ns = cells_subtract(*shared_ns, taken_ns);
    excess_ns = cells_subtract(excess_ns, taken_ns);
    if (excess_ns > 0 && excess_ns <= hookable_ns / 2)
        excess_ns = 0;
    add_missed(engine, missed, thread, cells_add(other_ns, excess_ns),
               own->heaviest[excess_ns > other_ns ? WAIT_IS_HOOKABLE : WAIT_IS_UNHOOKABLE]);
}

static void describe(const struct gap_search *search, const struct missed *missed, const char *what)
{
    if (missed->time_ns < NOTABLE_NS)
        return;

    AUTO_FREE char *site =
        short_name(call_tree_name_at(&search->engine->tree,
                                     query_role(search->engine, missed->heaviest)->site),
                   SITE_WIDTH, "...");

    unseen_add(search, GAP_HIDDEN, "%s waited %s, %s of %s time, %s, most in %.200s.",
               units_format_counted(missed->thread_count, "thread").text,
               units_format(UNIT_NS, missed->time_ns).text,
               units_format_share(missed->time_ns, missed->life_ns).text,
               missed->thread_count == 1 ? "its" : "their", what, site);
}

static void check_waits(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct catalog *catalog = &engine->profile->catalog;
    AUTO_FREE struct thread_waits *threads = gather_waits(engine);
    struct missed locks = {0};
    struct missed raw = {0};
    int64_t shared_ns = 0;

    for (uint32_t id = 1; id < engine->usage.threads.count; id++)
        if (!catalog_thread(catalog, id)->tid)
            cells_add_to(&shared_ns, threads[id].time_ns[WAIT_IS_HOOKED]);
    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        if (!catalog_thread(catalog, id)->tid ||
            !query_matches_thread(&engine->query.only, catalog, id))
            continue;
        compare_thread(engine, &locks, id, &threads[id], &shared_ns);
        add_missed(engine, &raw, id, threads[id].time_ns[WAIT_IS_RAW],
                   threads[id].heaviest[WAIT_IS_RAW]);
    }
    describe(search, &locks, "for locks that the hooks didn't see");
    describe(search, &raw, "on bare futexes, which may be locks");
}

static void check_stuck_threads(const struct gap_search *search)
{
    AUTO_FREE stuck_vec stuck = stuck_find(search->engine);
    const struct lock_name *name = NULL;
    int64_t count = 0;

    vec_for_each (const struct stuck_thread, one, &stuck) {
        if (one->may_be_idle || one->is_behind_deadlock)
            continue;
        count++;
        name = name ? name : &search->engine->locks.by_id.items[one->lock];
    }
    if (name)
        unseen_add(
            search, GAP_HIDDEN,
            "%s thread%s still waiting, %sfor %s %.40s %s%.200s. That may be a deadlock of a kind "
            "that can't be found, or a lock that was left held.",
            units_format(UNIT_COUNT, count).text, count == 1 ? " is" : "s are",
            count == 1 ? "" : "one ", name->site ? "a" : "the", lock_sums_noun(name->kind),
            name->site ? "in " : "", name->site ? name->site : name->text);
}

static bool has_sampled_waits(const struct query_engine *engine)
{
    int64_t sum_ns = 0;

    for (uint32_t id = 1; id < engine->series_flags.count; id++)
        if (query_series(engine, id)->metric == METRIC_WAIT &&
            query_metric_of(engine, id) == METRIC_LOCK_WAIT)
            cells_add_to(&sum_ns, query_kept_value(engine, id));
    return sum_ns >= NOTABLE_NS;
}

static void check_sources(const struct gap_search *search)
{
    const struct profile *profile = search->engine->profile;
    const char *lack = session_get(&profile->session, "wakers_unseen");
    bool has_hooks = profile_has_exact(profile, METRIC_LOCK_WAIT);

    if (!has_hooks && !search->is_for_summary && !(search->aspects & ASPECT_DEADLOCKS))
        unseen_add(search, GAP_BLUR,
                   "Waits are estimates, without spinning; `-c wall,locks` counts POSIX locks.");
    if (*lack && (search->aspects & ASPECT_HOLDS) && has_sampled_waits(search->engine))
        unseen_add(search, GAP_BLUR, "The code that holds %s can't be seen: %.200s.",
                   has_hooks ? "locks without hooks" : "locks", lack);
}

void locks_find_gaps(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;

    if (search->aspects & ASPECT_DEADLOCKS)
        check_stuck_threads(search);
    if (profile_has(engine->profile, METRIC_WALL))
        check_waits(search);
    else
        unseen_add(search, GAP_NOTE, "Only POSIX locks are seen; `-c wall,locks` adds the others.");
    check_sources(search);
    if ((search->aspects & ASPECT_HOLDS) &&
        profile_count(engine->profile, METRIC_LOCK_ESTIMATED, engine->query.range))
        unseen_add(search, GAP_BLUR,
                   "Holds with ~ are estimates: a very busy lock has only some of them timed.");
}
