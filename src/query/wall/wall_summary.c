/* The summary's sentences on waiting. */
#include "query/table/summary.h"

#include "base/map.h"
#include "query/locks/stuck.h"
#include "query/resources/overview.h"
#include "query/wall/parts.h"
#include "query/wrappers.h"

enum {
    MAX_WAITS = 3,
};

#define NOTABLE_SHARE 0.05
#define CROWDED_SHARE 0.2

static const struct summary_topic topic = {"waits", "Waits", TOPIC_USUAL};

/* Waits in one state, on one subject, from one function. */
struct wait_site {
    int64_t time_ns;
    enum thread_state state;
    const char *subject;
    uint32_t call;
    uint32_t caller;
    uint64_t key;
};

typedef VEC(struct wait_site) site_vec;

static void add_site(const struct query_engine *engine, uint32_t series, site_vec *sites,
                     struct map *index_of_key)
{
    const struct function *functions = engine->tree.functions.items;
    const struct call_node *nodes = engine->tree.nodes.items;
    const struct call_node *call =
        &nodes[wrappers_find_call(&engine->tree, engine->series_nodes.items[series])];
    struct wait_site site = {.state = query_state_of(engine, series),
                             .subject = query_subject_of(engine, series),
                             .call = call->function,
                             .caller = nodes[call->parent].function};

    site.key = hash_mix(table_path_key(functions[site.call].key, functions[site.caller].key),
                        hash_mix(hash_bytes(site.subject, strlen(site.subject)), site.state));
    if (!map_get(index_of_key, site.key)) {
        vec_push(sites, site);
        map_put(index_of_key, site.key, sites->count);
    }

    int64_t *time_ns = &sites->items[map_get(index_of_key, site.key) - 1].time_ns;

    cells_add_to(time_ns, engine->series_values.items[series]);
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
            (engine->usage.threads.items[thread].idle_states >> state & 1))
            continue;
        cells_add_to(&busy_ns, engine->series_values.items[id]);
        if (state >= STATE_SLEEPING && engine->series_nodes.items[id])
            add_site(engine, id, sites, &index_of_key);
    }
    map_free(&index_of_key);
    vec_sort(sites, compare_sites);
    return busy_ns;
}

static void describe_site(const struct query_engine *engine, struct table *table,
                          const struct wait_site *site, int64_t busy_ns)
{
    static const char *const verbs[STATE_COUNT] = {[STATE_SLEEPING] = "sleeping",
                                                   [STATE_DISK] = "waiting for the disk",
                                                   [STATE_IO_WAIT] = "waiting for I/O",
                                                   [STATE_LOCK_WAIT] = "waiting for a lock",
                                                   [STATE_STOPPED] = "stopped"};
    /* A word such as "timer" says no more than the call's name does. */
    bool is_named = strpbrk(site->subject, "/:") != NULL;

    summary_add(table, &topic, "Working threads spent %s of their time, %s, %s%s%s, in %s%s%s.",
                units_format_share(site->time_ns, busy_ns).text,
                units_format(UNIT_NS, site->time_ns).text, verbs[site->state],
                is_named ? " on " : "", is_named ? site->subject : "",
                summary_name(table, engine, site->call), site->caller ? " called from " : "",
                site->caller ? summary_name(table, engine, site->caller) : "");
}

/* Some locks are waited for just as work is. */
static bool may_sleep_for_locks(const struct query_engine *engine)
{
    return runtime_any_hides(engine->tree.runtimes, RUNTIME_HIDES_LOCKS) ||
           stuck_find(engine).count > 0;
}

static void add_idle_threads(const struct query_engine *engine, struct table *table)
{
    size_t count = 0;
    size_t idle_count = 0;

    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        const struct thread_usage *thread = &engine->usage.threads.items[id];

        if (usage_total_ns(thread) && catalog_thread(&engine->profile->catalog, id)->tid &&
            query_matches_thread(&engine->query.only, &engine->profile->catalog, id)) {
            count++;
            idle_count += thread->idle_states != 0;
        }
    }
    if (!idle_count)
        return;

    const char *doing = count > 1 && may_sleep_for_locks(engine)
                            ? "slept, waiting for work or for a lock"
                            : "waited for work";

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

    for (size_t i = 0; i < MIN(sites.count, MAX_WAITS); i++)
        if ((double)sites.items[i].time_ns >= NOTABLE_SHARE * (double)busy_ns)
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
