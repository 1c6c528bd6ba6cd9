/* The summary's sentences on CPU time. */
#include "query/table/summary.h"

#include "base/text.h"
#include "query/cpu/parts.h"
#include "query/function_weights.h"
#include "query/resources/overview.h"
#include "query/tree/wrappers.h"

enum {
    MIN_SAMPLES = 20, /* fewer say nothing about functions */
};

#define NOTABLE_SHARE 0.1
#define MINOR_SHARE 0.1 /* a thread below that part of both a core and the total isn't named */
#define SATURATED_SHARE 0.9

static const struct summary_topic topic = {"cpu", "CPU", TOPIC_LEADING};

struct leader {
    uint32_t id;
    int64_t amount;
};

/* Returns CPU time by node. That in the kernel goes to the function that entered it, or if that is
 * inside the C library, to the one that the program called. */
static int64_t *weigh_user_nodes(const struct query_engine *engine)
{
    const struct call_tree *tree = &engine->tree;
    int64_t *weights = memory_zeroed(tree->nodes.count, sizeof *weights);
    AUTO_FREE bool *is_kernel = memory_zeroed(tree->functions.count, sizeof *is_kernel);

    for (size_t id = 1; id < tree->functions.count; id++) {
        const char *module = call_tree_module_name(tree, id);

        is_kernel[id] = module[0] == '[' && !strcmp(module, "[kernel]");
    }
    for (uint32_t id = 1; id < engine->series_values.count; id++)
        cells_add_to(&weights[engine->series_nodes.items[id]], query_cpu_ns(engine, id));
    for (size_t id = tree->nodes.count - 1; id; id--) {
        const struct call_node *node = &tree->nodes.items[id];

        if (is_kernel[node->function] && weights[id]) {
            uint32_t above = node->parent;
            const char *module =
                tree->modules.items[call_tree_function_of(tree, above)->module].name;

            if (above && !is_kernel[tree->nodes.items[above].function] &&
                (text_starts_with(module, "libc.") || !strcmp(module, "[vdso]")))
                above = wrappers_find_call(tree, above);
            cells_add_to(&weights[above], weights[id]);
            weights[id] = 0;
        }
    }
    return weights;
}

/* The heaviest function, or with `callee` set, its heaviest caller. Of equal ones, the first by
 * name leads, and never a marker. */
static struct leader find_hottest(const struct query_engine *engine, const int64_t *weights,
                                  uint32_t callee)
{
    const struct call_tree *tree = &engine->tree;
    AUTO_FREE struct weight *sums = memory_zeroed(tree->functions.count, sizeof *sums);
    struct leader leader = {0};

    for (size_t id = 1; id < tree->nodes.count; id++) {
        const struct call_node *node = &tree->nodes.items[id];

        if (callee && node->function != callee)
            continue;
        while (callee && node->function == callee)
            node = &tree->nodes.items[node->parent];
        cells_add_to(&sums[node->function].self, weights[id]);
    }
    if (!callee)
        function_weights_unfold(engine, METRIC_CPU, sums, false);
    vec_for_each_value (uint32_t, id, &tree->functions_by_name)
        if (sums[id].self > leader.amount && call_tree_function_name(tree, id)[0] != '[')
            leader = (struct leader){id, sums[id].self};
    return leader;
}

/* Time that isn't split into functions may all belong to one. An interpreter's are not the
 * program's.
 */
static const char *introduce_light_leader(const struct query_engine *engine, struct leader hottest,
                                          int64_t cpu_ns)
{
    bool may_hide_one = (double)cells_add(hottest.amount, cpu_measure_unsplit_ns(engine)) >=
                            NOTABLE_SHARE * (double)cpu_ns ||
                        runtime_any_hides(engine->tree.runtimes, RUNTIME_HIDES_FRAMES);

    return may_hide_one ? "The heaviest function may be one that can't be seen. Of the others, "
                        : "No function stands out: the heaviest, ";
}

static void add_hottest(const struct query_engine *engine, struct table *table, int64_t cpu_ns,
                        bool has_kernel)
{
    int64_t *weights = weigh_user_nodes(engine);
    struct leader hottest = find_hottest(engine, weights, 0);
    struct leader caller = find_hottest(engine, weights, hottest.id);

    free(weights);
    if (!hottest.id)
        return;

    bool is_notable = (double)hottest.amount >= NOTABLE_SHARE * (double)cpu_ns;
    bool has_caller = caller.amount > hottest.amount / 2;

    summary_add(table, &topic, "%s%s (%s) takes %s of the CPU time%s%s%s.",
                is_notable ? "" : introduce_light_leader(engine, hottest, cpu_ns),
                summary_name(table, engine, hottest.id),
                table_function_row(engine, hottest.id).module,
                units_format_share(hottest.amount, cpu_ns).text,
                has_kernel ? " itself or in the kernel" : " itself",
                has_caller ? ", mostly when called from " : "",
                has_caller ? summary_name(table, engine, caller.id) : "");
}

static void add_busiest_thread(const struct query_engine *engine, struct table *table)
{
    const struct thread_usage *threads = engine->usage.threads.items;
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t busiest = 0;
    int64_t most_ns = 0;
    int64_t all_ns = 0;
    size_t count = 0;

    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        int64_t time_ns = threads[id].states_ns[STATE_RUNNING];

        if (!threads[id].tid || !query_matches_thread(&engine->query.only, catalog, id))
            continue;
        count++;
        cells_add_to(&all_ns, time_ns);
        if (time_ns > most_ns || (time_ns == most_ns && threads[id].tid < threads[busiest].tid)) {
            busiest = id;
            most_ns = time_ns;
        }
    }
    if (count > 1 && most_ns &&
        (double)most_ns >=
            MINOR_SHARE * MIN((double)query_sum_usage(engine).states_ns[STATE_RUNNING],
                              (double)table->scale.duration_ns))
        summary_add(table, &topic, "The busiest thread is %s (%u), at %s of a core%s.",
                    catalog_string(catalog, catalog_thread(catalog, busiest)->name),
                    threads[busiest].tid,
                    units_format_share(most_ns, (int64_t)table->scale.duration_ns).text,
                    (double)most_ns >= SATURATED_SHARE * (double)table->scale.duration_ns &&
                            all_ns - most_ns < most_ns / 2
                        ? ", so more cores would not speed it up"
                        : "");
}

/* Samples are counted for the whole target, so a filter is taken to keep its share of them. */
static bool has_enough_samples(const struct query_engine *engine, int64_t samples, int64_t cpu_ns)
{
    double target_ns = 0;

    for (size_t id = 0; id < engine->usage.threads.count; id++)
        target_ns += (double)engine->usage.threads.items[id].states_ns[STATE_RUNNING];
    return (double)samples * (double)cpu_ns >= MIN_SAMPLES * target_ns;
}

void cpu_summarize(const struct query_engine *engine, struct table *table)
{
    struct thread_usage usage = query_sum_usage(engine);
    struct overview overview = overview_measure(engine->profile, engine->query.range);
    int64_t all_ns = usage.states_ns[STATE_RUNNING];
    int64_t cpu_ns = 0;

    for (uint32_t id = 1; id < engine->series_values.count; id++)
        cells_add_to(&cpu_ns, query_cpu_ns(engine, id));
    if (!all_ns) {
        summary_add(table, &topic, "No CPU time was %s in these %s.",
                    overview.lost || overview.uncovered_threads ? "seen" : "used",
                    units_format(UNIT_NS, (int64_t)table->scale.duration_ns).text);
        return;
    }
    summary_add(table, &topic,
                "%s of CPU time was used in %s, which is %s%s of a core; %s of it in the kernel.",
                units_format(UNIT_NS, all_ns).text,
                units_format(UNIT_NS, (int64_t)table->scale.duration_ns).text,
                overview.lost ? "at least " : "",
                units_format_share(all_ns, (int64_t)table->scale.duration_ns).text,
                units_format_share(usage.system_ns, all_ns).text);
    if (cpu_ns != all_ns)
        summary_add(table, &topic, "The filter keeps %s of that.",
                    units_format_share(cpu_ns, all_ns).text);
    if (has_enough_samples(engine, overview.samples, cpu_ns))
        add_hottest(engine, table, cpu_ns, usage.system_ns > all_ns / 100);
    add_busiest_thread(engine, table);
}
