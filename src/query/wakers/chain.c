#include "query/wakers/chain.h"

#include "query/table/summary.h"
#include "query/tree/wrappers.h"

#define EXPLAINING_SHARE 0.3

static uint64_t hash_place(const struct query_engine *engine, uint32_t id, uint32_t stack)
{
    const struct catalog *catalog = &engine->profile->catalog;

    return hash_mix(engine->tree.node_of_stack.items[stack],
                    catalog_thread(catalog, query_series(engine, id)->thread)->source);
}

/* The same for a wait, and for the series of its wakers. */
static uint64_t key_of_wait(const struct query_engine *engine, uint32_t id)
{
    const struct series_def *series = query_series(engine, id);
    const struct object_def *object = catalog_object(&engine->profile->catalog, series->object);
    uint32_t stack = series->metric == METRIC_WAIT_BLAME ? object->stack : series->stack;

    return hash_mix(hash_mix(hash_place(engine, id, stack), object->name),
                    hash_mix(object->address, object->pid));
}

/* The same for a waker's series, and for those of its own waits meanwhile. */
static uint64_t key_of_waker(const struct query_engine *engine, uint32_t id)
{
    const struct series_def *series = query_series(engine, id);
    const struct object_def *object = catalog_object(&engine->profile->catalog, series->object);
    uint32_t wake_up = series->metric == METRIC_WAIT_BLAME ? series->stack : object->wake_up;

    return hash_mix(hash_mix(hash_place(engine, id, object->stack), series->thread),
                    engine->tree.node_of_stack.items[wake_up]);
}

static void add_matching(const struct query_engine *engine, u32_vec *ids, uint32_t id,
                         const enum metric_id metrics[2],
                         uint64_t (*key_of)(const struct query_engine *, uint32_t))
{
    struct map keys = {0};

    if (!engine->profile->has_metric[metrics[1]])
        return;
    for (uint32_t series = 1; series < ids->count; series++)
        if (ids->items[series] == id && query_series(engine, series)->metric == metrics[0])
            map_put(&keys, key_of(engine, series), true);
    for (uint32_t series = 1; keys.count && series < ids->count; series++)
        if (query_series(engine, series)->metric == metrics[1] &&
            engine->sums.values.items[series] && map_get(&keys, key_of(engine, series)))
            ids->items[series] = id;
    map_free(&keys);
}

void chain_add_behind(const struct query_engine *engine, u32_vec *ids, uint32_t id)
{
    add_matching(engine, ids, id, (enum metric_id[]){METRIC_WAIT_BLAME, METRIC_WAKER_WAIT},
                 key_of_waker);
}

void chain_add_wakers(const struct query_engine *engine, u32_vec *ids, uint32_t id)
{
    add_matching(engine, ids, id, (enum metric_id[]){METRIC_WAIT, METRIC_WAIT_BLAME}, key_of_wait);
    chain_add_behind(engine, ids, id);
}

int64_t chain_sum_ns(const struct query_engine *engine, const u32_vec *ids, uint32_t id,
                     enum metric_id metric)
{
    int64_t sum_ns = 0;

    for (uint32_t series = 1; series < ids->count; series++)
        if (ids->items[series] == id && query_series(engine, series)->metric == metric)
            cells_add_to(&sum_ns, engine->sums.values.items[series]);
    return sum_ns;
}

struct stack_sum chain_advance(const struct query_engine *engine, u32_vec *ids, uint32_t id)
{
    AUTO_FREE stack_sum_vec sums =
        outline_sum_stacks(engine, ids, id, METRIC_WAKER_WAIT, METRIC_NONE);

    if (!sums.count ||
        (double)sums.items[0].time_ns <
            EXPLAINING_SHARE * (double)chain_sum_ns(engine, ids, id, METRIC_WAIT_BLAME))
        return (struct stack_sum){0};

    uint64_t key = key_of_wait(engine, sums.items[0].series);

    for (uint32_t series = 1; series < ids->count; series++)
        ids->items[series] = query_series(engine, series)->metric == METRIC_WAIT &&
                                     key_of_wait(engine, series) == key
                                 ? id
                                 : 0;
    chain_add_wakers(engine, ids, id);
    return sums.items[0];
}

const char *chain_describe_wait(const struct query_engine *engine, struct table *table,
                                uint32_t series)
{
    static const char *const verbs[STATE_COUNT] = {[STATE_UNKNOWN] = "waiting",
                                                   [STATE_RUNNING] = "running",
                                                   [STATE_RUNNABLE] = "waiting for a CPU",
                                                   [STATE_SLEEPING] = "sleeping",
                                                   [STATE_DISK] = "waiting for the disk",
                                                   [STATE_IO_WAIT] = "waiting for I/O",
                                                   [STATE_LOCK_WAIT] = "waiting for a lock",
                                                   [STATE_STOPPED] = "stopped"};
    const struct call_node *nodes = engine->tree.nodes.items;
    const char *subject = query_subject_of(engine, series);
    uint32_t call = wrappers_find_call(&engine->tree, engine->series_nodes.items[series]);
    uint32_t site = query_role(engine, series)->site;
    /* A word such as "timer" says no more than the call's name does. */
    bool is_named = strpbrk(subject, "/:") != NULL;
    bool has_site = site && site != call;
    const char *name = summary_name(table, engine, nodes[call].function);
    uint32_t number =
        catalog_object(&engine->profile->catalog, query_series(engine, series)->object)->call;

    if (number && !strcmp(name, "syscall"))
        name = catalog_string(&engine->profile->catalog, number);
    return table_keep_text(
        table, memory_format("%s%s%s, in %s%s%s", verbs[query_state_of(engine, series)],
                             is_named ? " on " : "", is_named ? subject : "", name,
                             has_site ? " called from " : "",
                             has_site ? summary_name(table, engine, nodes[site].function) : ""));
}

static uint32_t function_of(const struct query_engine *engine, uint32_t series)
{
    return wrappers_own_function(&engine->tree, engine->series_nodes.items[series]);
}

static bool has_own_function(const struct query_engine *engine, uint32_t series)
{
    return wrappers_has_own(&engine->tree, engine->series_nodes.items[series]);
}

static uint32_t thread_name_of(const struct query_engine *engine, uint32_t series)
{
    return catalog_thread(&engine->profile->catalog, query_series(engine, series)->thread)->name;
}

const char *chain_name_actor(const struct query_engine *engine, struct table *table,
                             uint32_t series)
{
    if (has_own_function(engine, series))
        return summary_name(table, engine, function_of(engine, series));
    return table_keep_text(
        table, memory_format("the thread %s", catalog_string(&engine->profile->catalog,
                                                             thread_name_of(engine, series))));
}

static bool is_same_actor(const struct query_engine *engine, uint32_t left, uint32_t right)
{
    return function_of(engine, left) == function_of(engine, right) &&
           (has_own_function(engine, left) ||
            thread_name_of(engine, left) == thread_name_of(engine, right));
}

int64_t chain_sum_actor_ns(const struct query_engine *engine, const u32_vec *ids, uint32_t id,
                           enum metric_id metric, uint32_t actor)
{
    int64_t sum_ns = 0;

    for (uint32_t series = 1; series < ids->count; series++)
        if (ids->items[series] == id &&
            (query_metric_of(engine, series) == metric || query_counts(engine, series, metric)) &&
            is_same_actor(engine, actor, series))
            cells_add_to(&sum_ns, engine->sums.values.items[series]);
    return sum_ns;
}

/* A sentence names one waker, and must not tell what the others waited for. */
static void keep_wakers_like(const struct query_engine *engine, u32_vec *ids, uint32_t id,
                             uint32_t waker)
{
    for (uint32_t series = 1; series < ids->count; series++) {
        enum metric_id metric = query_series(engine, series)->metric;

        if (ids->items[series] == id &&
            (metric == METRIC_WAKER_WAIT ||
             (metric == METRIC_WAIT_BLAME && !is_same_actor(engine, series, waker))))
            ids->items[series] = 0;
    }
    chain_add_behind(engine, ids, id);
}

/* Returns a series of the step's heaviest waker, or 0 if that explains too little. */
static uint32_t find_waker(const struct query_engine *engine, const u32_vec *ids, uint32_t id)
{
    AUTO_FREE stack_sum_vec sums =
        outline_sum_stacks(engine, ids, id, METRIC_WAIT_BLAME, METRIC_NONE);

    if (!sums.count || (double)sums.items[0].time_ns <
                           EXPLAINING_SHARE * (double)chain_sum_ns(engine, ids, id, METRIC_WAIT))
        return 0;
    return sums.items[0].series;
}

const char *chain_describe_behind(const struct query_engine *engine, struct table *table,
                                  u32_vec *ids, uint32_t id, uint32_t waker, const char *subject)
{
    uint64_t seen[CHAIN_MAX_STEPS] = {0};
    const char *text = "";

    for (size_t step = 0; waker && step < CHAIN_MAX_STEPS; step++) {
        keep_wakers_like(engine, ids, id, waker);

        int64_t blamed_ns = chain_sum_ns(engine, ids, id, METRIC_WAIT_BLAME);
        struct stack_sum behind = chain_advance(engine, ids, id);

        for (size_t i = 0; i < step; i++)
            behind.series = seen[i] == behind.key ? 0 : behind.series;
        if (!behind.series)
            break;
        seen[step] = behind.key;
        text = table_keep_text(
            table,
            step ? memory_format("%s; that waits for %s, which is mostly %s", text,
                                 chain_name_actor(engine, table, waker),
                                 chain_describe_wait(engine, table, behind.series))
                 : memory_format(", and for ~%s of that time %s was %s",
                                 units_format_share(MIN(behind.time_ns, blamed_ns), blamed_ns).text,
                                 subject, chain_describe_wait(engine, table, behind.series)));
        waker = find_waker(engine, ids, id);
    }
    return text;
}
