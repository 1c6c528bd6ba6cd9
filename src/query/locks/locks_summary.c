/* The summary's sentences on locks. */
#include "query/table/summary.h"

#include <inttypes.h>

#include "query/locks/deadlocks.h"
#include "query/locks/lock_sums.h"
#include "query/locks/parts.h"
#include "query/table/outline.h"
#include "query/tree/wrappers.h"
#include "query/wakers/chain.h"
#include "store/io_object.h"

enum {
    MAX_LOCKS = 2,
    MAX_LINKS = 4,
    MAX_CYCLES = 3,
    WAITER_FRACTION = 4,
    PATH_FUNCTIONS = 4,
};

#define NOTABLE_WAIT_SHARE 0.01
#define NOTABLE_IO_SHARE 0.1
#define SOLE_HOLDER_SHARE 0.9
#define EXPLAINED_SHARE 0.3

static const struct summary_topic topic = {"locks", "Locks", TOPIC_USUAL};
static const struct summary_topic deadlock_topic = {"deadlock", "Deadlock", TOPIC_URGENT};

static const char *name_site(struct table *table, const struct query_engine *engine, uint32_t leaf)
{
    return summary_name(table, engine, wrappers_own_function(&engine->tree, leaf));
}

static void add_deadlock(const struct query_engine *engine, struct table *table,
                         const struct deadlocks *found, uint32_t cycle)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const char *text = "";
    size_t count = 0;

    vec_for_each (const struct deadlock_link, link, &found->links) {
        const struct thread_def *thread = catalog_thread(catalog, link->thread);

        if (link->cycle != cycle || ++count > MAX_LINKS)
            continue;
        text = table_keep_text(
            table,
            memory_format("%s%s%s %" PRIu32 " waits in %s for %s, held by %" PRIu32, text,
                          *text ? "; " : "", catalog_string(catalog, thread->name), thread->tid,
                          name_site(table, engine, engine->tree.node_of_stack.items[link->stack]),
                          lock_sums_phrase(engine, table, link->lock),
                          catalog_thread(catalog, link->holder)->tid));
    }
    summary_add(table, &deadlock_topic, "There %s %s deadlock%s: %s%s.",
                found->is_ongoing ? "is" : "was", cycle > 1 ? "another" : "a",
                found->is_ongoing
                    ? ""
                    : table_keep_text(table, memory_format(", last seen at %.1f s",
                                                           (double)found->seen_ns / NS_PER_S)),
                text, count > MAX_LINKS ? "; and more" : "");
}

static void add_deadlocks(const struct query_engine *engine, struct table *table)
{
    struct deadlocks found = deadlocks_find(engine->profile, engine->query.range);
    uint32_t count = found.links.count ? vec_last(&found.links).cycle : 0;

    for (uint32_t cycle = 1; cycle <= MIN(count, MAX_CYCLES); cycle++)
        add_deadlock(engine, table, &found, cycle);
    if (count > MAX_CYCLES)
        summary_add(table, &deadlock_topic, "The Deadlocks view has %" PRIu32 " more.",
                    count - MAX_CYCLES);
    vec_free(&found.links);
}

struct waiters {
    int64_t count;
    int64_t wait_ns;
    double life_ns; /* of all of them, within the range */
};

/* A thread that has hardly waited would only thin out the others' share. */
static struct waiters measure_waiters(const struct query_engine *engine, const u32_vec *ids,
                                      uint32_t id)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct time_range range = profile_covered(engine->profile, engine->query.range);
    double measured = (double)profile_measured_ns(engine->profile, METRIC_LOCK_WAIT, range) /
                      (double)MAX(range.to_ns - range.from_ns, 1);
    AUTO_FREE int64_t *waits_ns = memory_zeroed(engine->usage.threads.count, sizeof *waits_ns);
    struct waiters waiters = {0};
    int64_t most_ns = 0;

    for (uint32_t i = 1; i < ids->count; i++) {
        const struct series_def *series = query_series(engine, i);

        if (ids->items[i] == id && query_metric_of(engine, i) == METRIC_LOCK_WAIT) {
            cells_add_to(&waits_ns[series->thread], engine->sums.values.items[i]);
            most_ns = MAX(most_ns, waits_ns[series->thread]);
        }
    }
    for (uint32_t i = 0; i < engine->usage.threads.count; i++) {
        if (waits_ns[i] <= most_ns / WAITER_FRACTION)
            continue;
        waiters.count++;
        cells_add_to(&waiters.wait_ns, waits_ns[i]);
        waiters.life_ns += measured * (double)profile_life_ns(catalog_thread(catalog, i), range);
    }
    return waiters;
}

/* Returns the heaviest stack, with the time of all those that have its actor. */
static struct stack_sum find_heaviest(const struct query_engine *engine, const u32_vec *ids,
                                      uint32_t id, enum metric_id metric)
{
    AUTO_FREE stack_sum_vec sums = outline_sum_stacks(engine, ids, id, metric, METRIC_NONE);
    struct stack_sum top = sums.count ? sums.items[0] : (struct stack_sum){0};

    if (top.series && metric != METRIC_LOCK_IO)
        top.time_ns = chain_sum_actor_ns(engine, ids, id, metric, top.series);
    return top;
}

static const char *describe_io(const struct query_engine *engine, struct table *table,
                               struct stack_sum io, int64_t hold_ns, const char *lead,
                               const char *subject)
{
    const struct catalog *catalog = &engine->profile->catalog;

    if (!io.series || (double)io.time_ns < NOTABLE_IO_SHARE * (double)hold_ns)
        return "";
    return table_keep_text(
        table, memory_format("%s for %s of the time held, %s was %s %s", lead,
                             units_format_share(io.time_ns, MAX(hold_ns, io.time_ns)).text, subject,
                             io_operation_verb(io_operation_of(catalog, io.series)),
                             lock_names_file_of(catalog, query_series(engine, io.series)->object)));
}

static bool goes_through(const struct query_engine *engine, uint32_t series, uint32_t function)
{
    const struct call_node *nodes = engine->tree.nodes.items;
    uint32_t node = engine->series_nodes.items[series];

    while (node && nodes[node].function != function)
        node = nodes[node].parent;
    return node != 0;
}

/* The I/O within the function of that holder, beside its own holds. */
static const char *describe_own_io(const struct query_engine *engine, struct table *table,
                                   uint32_t id, uint32_t holder)
{
    uint32_t function = wrappers_own_function(&engine->tree, engine->series_nodes.items[holder]);
    AUTO_FREE u32_vec ids = {0};

    vec_reset(&ids, table->ids.count);
    for (uint32_t series = 1; series < ids.count; series++)
        ids.items[series] =
            table->ids.items[series] == id && goes_through(engine, series, function);
    return describe_io(engine, table, find_heaviest(engine, &ids, 1, METRIC_LOCK_IO),
                       chain_sum_ns(engine, &ids, 1, METRIC_LOCK_HOLD), ", and", "the holder");
}

static const char *describe_path(struct table *table, const struct query_engine *engine,
                                 uint32_t series)
{
    if (!wrappers_has_own(&engine->tree, engine->series_nodes.items[series]))
        return chain_name_actor(engine, table, series);
    return table_keep_text(
        table,
        wrappers_describe_path(&engine->tree, engine->series_nodes.items[series], PATH_FUNCTIONS));
}

/* A lock's own site is that of its first waiter, which may have waited little. */
static const char *name_lock(const struct query_engine *engine, struct table *table,
                             const struct lock_sum *sum, uint32_t waiter)
{
    const struct lock_name *name = &engine->locks.by_id.items[sum->object];
    uint32_t site = query_role(engine, waiter)->site;

    if (name->site)
        return table_keep_text(
            table, memory_format(
                       "a %s in %s", lock_sums_noun(sum->kind),
                       site ? summary_name(table, engine, engine->tree.nodes.items[site].function)
                            : name->site));
    return table_keep_text(table,
                           memory_format("%s %s %s", sum->lock_count > 1 ? "one or another" : "the",
                                         lock_sums_noun(sum->kind), name->text));
}

static const char *describe_holder(const struct query_engine *engine, struct table *table,
                                   uint32_t id, uint32_t holder)
{
    AUTO_FREE u32_vec ids = {0};

    vec_append(&ids, table->ids.items, table->ids.count);
    return chain_describe_behind(engine, table, &ids, id, holder, "the holder");
}

/* The sentence names one holder, and must not give it the I/O of the others. */
static const char *describe_holds(const struct query_engine *engine, struct table *table,
                                  uint32_t id, const struct lock_sum *sum, struct stack_sum holder)
{
    struct stack_sum io = find_heaviest(engine, &table->ids, id, METRIC_LOCK_IO);
    bool is_sole =
        !holder.series || (double)holder.time_ns >= SOLE_HOLDER_SHARE * (double)sum->wait_ns;
    const char *own_io = is_sole
                             ? describe_io(engine, table, io, sum->hold_ns, ", and", "the holder")
                             : describe_own_io(engine, table, id, holder.series);

    if (*own_io || !holder.series)
        return own_io;
    return table_keep_text(
        table,
        memory_format("%s%s", describe_holder(engine, table, id, holder.series),
                      describe_io(engine, table, io, sum->hold_ns, ". In all,", "some holder")));
}

/* If no waker can be seen at all, the summary says so among its gaps. */
static const char *explain_lack_of_holder(const struct query_engine *engine, bool is_explained)
{
    return is_explained || *session_get(&engine->profile->session, "wakers_unseen")
               ? ""
               : ". Most waits had no waker in the target: they timed out, still last, or were "
                 "ended by another program";
}

static const char *introduce_holder(const struct query_engine *engine, uint32_t holder)
{
    return wrappers_has_own(&engine->tree, engine->series_nodes.items[holder])
               ? ", and the holder "
               : ", and the holder is ";
}

static void describe_lock(const struct query_engine *engine, struct table *table, uint32_t id,
                          const struct lock_sum *sum, struct waiters waiters)
{
    struct stack_sum waiter = find_heaviest(engine, &table->ids, id, METRIC_LOCK_WAIT);
    struct stack_sum holder = find_heaviest(engine, &table->ids, id, METRIC_LOCK_BLAME);
    /* Waits that end by running out, as most for Python's GIL do, get no blame. */
    bool is_explained = !lock_sum_is_sampled(sum) ||
                        (double)chain_sum_ns(engine, &table->ids, id, METRIC_WAIT_BLAME) >=
                            EXPLAINED_SHARE * (double)sum->wait_ns ||
                        sum->is_hooked;
    bool has_holder =
        holder.series && is_explained &&
        wrappers_role_at(&engine->tree, engine->series_nodes.items[holder.series]) != ROLE_MARKER;
    const char *blame =
        has_holder
            ? table_keep_text(
                  table,
                  memory_format(
                      "; %s caused %s%s of the waiting",
                      chain_name_actor(engine, table, holder.series),
                      sum->has_estimated_holds || lock_sum_is_sampled(sum) ? "~" : "",
                      units_format_share(holder.time_ns, MAX(sum->wait_ns, holder.time_ns)).text))
            : "";

    summary_add(
        table, &topic, "%s spent %s of %s time, %s, waiting for %s%s%s.",
        units_format_counted(waiters.count, "thread").text,
        units_format_share(waiters.wait_ns,
                           MAX((int64_t)MIN(waiters.life_ns, 1e18), waiters.wait_ns))
            .text,
        waiters.count == 1 ? "its" : "their", units_format(UNIT_NS, waiters.wait_ns).text,
        name_lock(engine, table, sum, waiter.series), blame,
        describe_holds(engine, table, id, sum, has_holder ? holder : (struct stack_sum){0}));
    summary_add(table, &topic, "The usual waiter is %s%s%s.",
                describe_path(table, engine, waiter.series),
                has_holder ? introduce_holder(engine, holder.series) : "",
                has_holder ? describe_path(table, engine, holder.series)
                           : explain_lack_of_holder(engine, is_explained));
}

/* Returns 0 if none was waited for. */
static uint32_t find_worst(const lock_sum_vec *sums)
{
    uint32_t worst = 0;

    for (uint32_t id = 1; id <= sums->count; id++)
        if (sums->items[id - 1].wait_ns > (worst ? sums->items[worst - 1].wait_ns : 0))
            worst = id;
    return worst;
}

void locks_summarize(const struct query_engine *engine, struct table *table)
{
    if (!profile_has(engine->profile, METRIC_LOCK_WAIT))
        return;

    AUTO_FREE lock_sum_vec sums = lock_sums_gather(engine, LOCKS_BY_SITE, 0, &table->ids);
    uint32_t id;

    add_deadlocks(engine, table);
    for (size_t i = 0; i < MAX_LOCKS && (id = find_worst(&sums)); i++) {
        struct waiters waiters = measure_waiters(engine, &table->ids, id);
        struct lock_sum *sum = &sums.items[id - 1];

        if ((double)waiters.wait_ns >
            NOTABLE_WAIT_SHARE *
                MAX(waiters.life_ns, (double)profile_measured_ns(engine->profile, METRIC_LOCK_WAIT,
                                                                 engine->query.range)))
            describe_lock(engine, table, id, sum, waiters);
        sum->wait_ns = 0;
    }
}
