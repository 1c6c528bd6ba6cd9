/* The summary's sentences on waiting. */
#include "query/table/summary.h"

#include <inttypes.h>

#include "base/map.h"
#include "query/resources/overview.h"
#include "query/tree/wrappers.h"
#include "query/wakers/chain.h"
#include "query/wall/parts.h"

enum {
    MAX_WAITS = 3,
};

#define NOTABLE_SHARE 0.05
#define SLEEPING_SHARE 0.9
#define WAKER_SHARE 0.3
#define NOTABLE_NS ((int64_t)(20 * NS_PER_MS))
#define CROWDED_SHARE 0.2

static const struct summary_topic topic = {"waits", "Waits", TOPIC_USUAL};

/* Waits in one state, on one subject, from one function. */
struct wait_site {
    int64_t time_ns;
    uint32_t series; /* the first */
    uint64_t key;
};

typedef VEC(struct wait_site) site_vec;

static uint64_t key_of(const struct query_engine *engine, uint32_t series)
{
    const struct call_tree *tree = &engine->tree;
    uint32_t call = wrappers_find_call(tree, engine->series_nodes.items[series]);
    const char *subject = query_subject_of(engine, series);

    return hash_mix(
        table_path_key(call_tree_function_of(tree, call)->key,
                       call_tree_function_of(tree, query_role(engine, series)->site)->key),
        hash_mix(hash_bytes(subject, strlen(subject)), query_state_of(engine, series)));
}

static void add_site(const struct query_engine *engine, uint32_t series, site_vec *sites,
                     struct map *index_of_key)
{
    uint64_t key = key_of(engine, series);

    if (!map_get(index_of_key, key)) {
        vec_push(sites, (struct wait_site){.series = series, .key = key});
        map_put(index_of_key, key, sites->count);
    }
    cells_add_to(&sites->items[map_get(index_of_key, key) - 1].time_ns,
                 engine->series_values.items[series]);
}

/* Whether or not that is known to be for work. */
static bool mostly_sleeps(const struct thread_usage *thread)
{
    return !thread->idle_states && thread->blamed_ns < thread->states_ns[STATE_SLEEPING] / 10 &&
           (double)thread->states_ns[STATE_SLEEPING] >=
               SLEEPING_SHARE * (double)usage_total_ns(thread);
}

static int compare_sites(const void *left_item, const void *right_item)
{
    const struct wait_site *left = left_item;
    const struct wait_site *right = right_item;

    return left->time_ns != right->time_ns ? COMPARE(right->time_ns, left->time_ns)
                                           : COMPARE(left->key, right->key);
}

/* Returns the time of threads that weren't idle, whether they waited or ran. */
static int64_t find_sites(const struct query_engine *engine, site_vec *sites)
{
    struct map index_of_key = {0};
    int64_t busy_ns = 0;

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        if (engine->series_flags.items[id] & SELECTED_CPU) {
            cells_add_to(&busy_ns, engine->series_values.items[id]);
            continue;
        }

        uint32_t thread = query_series(engine, id)->thread;
        enum thread_state state = query_state_of(engine, id);

        if (!engine->series_values.items[id] ||
            (engine->usage.threads.items[thread].idle_states >> state & 1) ||
            (state == STATE_SLEEPING && mostly_sleeps(&engine->usage.threads.items[thread])))
            continue;
        cells_add_to(&busy_ns, engine->series_values.items[id]);
        if (state >= STATE_SLEEPING && engine->series_nodes.items[id])
            add_site(engine, id, sites, &index_of_key);
    }
    map_free(&index_of_key);
    vec_sort(sites, compare_sites);
    return busy_ns;
}

/* Nothing, if the thread is the actor. */
static const char *describe_thread(const struct query_engine *engine, struct table *table,
                                   uint32_t series)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct thread_def *thread = catalog_thread(catalog, query_series(engine, series)->thread);
    const char *name = catalog_string(catalog, thread->name);

    if (!wrappers_has_own(&engine->tree, engine->series_nodes.items[series]))
        return "";
    return table_keep_text(
        table, thread->tid ? memory_format(" in the thread %s (%" PRIu32 ")", name, thread->tid)
                           : memory_format(" in the thread %s", name));
}

/* The sentences on locks have their holders. */
static void describe_wakers(const struct query_engine *engine, struct table *table,
                            const struct wait_site *site)
{
    AUTO_FREE u32_vec ids = {0};

    if (!engine->profile->has_metric[METRIC_WAIT_BLAME] ||
        query_role(engine, site->series)->is_lock)
        return;
    vec_reset(&ids, engine->series_values.count);
    for (uint32_t id = 1; id < ids.count; id++)
        ids.items[id] = engine->series_values.items[id] &&
                        query_state_of(engine, id) > STATE_RUNNABLE &&
                        key_of(engine, id) == site->key;
    chain_add_wakers(engine, &ids, 1);

    AUTO_FREE stack_sum_vec sums =
        outline_sum_stacks(engine, &ids, 1, METRIC_WAIT_BLAME, METRIC_NONE);

    if (!sums.count || (double)sums.items->time_ns < WAKER_SHARE * (double)site->time_ns)
        return;

    uint32_t series = sums.items->series;
    int64_t time_ns = chain_sum_actor_ns(engine, &ids, 1, METRIC_WAIT_BLAME, series);

    summary_add(table, &topic, "For ~%s of that they waited for %s%s%s.",
                units_format_share(MIN(time_ns, site->time_ns), site->time_ns).text,
                chain_name_actor(engine, table, series), describe_thread(engine, table, series),
                chain_describe_behind(engine, table, &ids, 1, series, "it"));
}

static void describe_site(const struct query_engine *engine, struct table *table,
                          const struct wait_site *site, int64_t busy_ns)
{
    summary_add(table, &topic, "Working threads spent %s of their time, %s, %s.",
                units_format_share(site->time_ns, busy_ns).text,
                units_format(UNIT_NS, site->time_ns).text,
                chain_describe_wait(engine, table, site->series));
    describe_wakers(engine, table, site);
}

static void add_idle_threads(const struct query_engine *engine, struct table *table)
{
    size_t count = 0;
    size_t idle_count = 0;
    bool may_be_locks = runtime_any_hides(engine->tree.runtimes, RUNTIME_HIDES_WAITS);

    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        const struct thread_usage *thread = &engine->usage.threads.items[id];

        if (usage_total_ns(thread) && catalog_thread(&engine->profile->catalog, id)->tid &&
            query_matches_thread(&engine->query.only, &engine->profile->catalog, id)) {
            count++;
            idle_count += thread->idle_states || mostly_sleeps(thread);
            may_be_locks |= mostly_sleeps(thread);
        }
    }
    if (!idle_count)
        return;

    const char *doing =
        count > 1 && may_be_locks ? "slept, waiting for work or for a lock" : "waited for work";

    if (count == 1)
        summary_add(table, &topic, "The thread mostly %s.", doing);
    else
        summary_add(table, &topic, "%s of %s threads mostly %s.",
                    units_format(UNIT_COUNT, (int64_t)idle_count).text,
                    units_format(UNIT_COUNT, (int64_t)count).text, doing);
}

void wall_summarize(const struct query_engine *engine, struct table *table)
{
    struct thread_usage usage = query_sum_usage(engine);
    int64_t wanted_ns = cells_add(usage.states_ns[STATE_RUNNING], usage.states_ns[STATE_RUNNABLE]);
    site_vec sites = {0};

    if (overview_lacks(engine->profile, METRIC_WALL)) {
        summary_add(table, &topic, "%s",
                    overview_explain_absence(engine->profile, METRIC_WALL).text);
        return;
    }

    int64_t busy_ns = find_sites(engine, &sites);
    bool has_locks = summary_has(table, "locks");

    for (size_t i = 0; i < MIN(sites.count, MAX_WAITS); i++)
        if ((double)sites.items[i].time_ns >= NOTABLE_SHARE * (double)busy_ns &&
            sites.items[i].time_ns >= NOTABLE_NS &&
            !(has_locks && query_role(engine, sites.items[i].series)->is_lock))
            describe_site(engine, table, &sites.items[i], busy_ns);
    if ((double)usage.states_ns[STATE_RUNNABLE] > CROWDED_SHARE * (double)wanted_ns)
        summary_add(table, &topic,
                    "Threads that were ready to run waited for a CPU for %s, %s of the time that "
                    "they wanted one.",
                    units_format(UNIT_NS, usage.states_ns[STATE_RUNNABLE]).text,
                    units_format_share(usage.states_ns[STATE_RUNNABLE], wanted_ns).text);
    add_idle_threads(engine, table);
    vec_free(&sites);
}
