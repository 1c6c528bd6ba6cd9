#include "query/function_weights.h"

#include "store/compact/function_sums.h"

/* By series, as the query reads its metric. */
static const int64_t *values_of(const struct query_engine *engine, enum metric_id id)
{
    const struct metric *metric = metric_get(id);

    if (metric->is_peak &&
        profile_measure_heap(engine->profile, engine->query.range).peak_slice != SIZE_MAX)
        return engine->balances.peak_values.items;
    return metric->is_balance ? engine->balances.values.items : engine->sums.values.items;
}

/* Whether the query has the part of "[other]" that the sum is about. */
static bool is_selected(const struct query_engine *engine, uint32_t thread,
                        struct function_role role)
{
    const struct query_filter *only = &engine->query.only;
    uint32_t bit = 1U << role.state;

    if (only->states && !(only->states & bit))
        return false;
    if (!thread)
        return !query_picks_threads(only) && !only->hides_idle;
    return query_matches_thread(only, &engine->profile->catalog, thread) &&
           (!only->hides_idle || !(engine->usage.threads.items[thread].idle_states & bit));
}

static uint32_t function_of(const struct query_engine *engine, uint32_t series,
                            struct function_role role)
{
    const struct tree_frame *frame = &engine->tree.frames.items[engine->sums.frames.items[series]];

    return engine->tree.chains
        .items[frame->chain_start + MIN(role.inline_depth, frame->chain_count - 1)];
}

static uint32_t find_other(const struct call_tree *tree)
{
    for (uint32_t id = 1; id < tree->functions.count; id++)
        if (!strcmp(call_tree_module_name(tree, id), MARKER_OTHER))
            return id;
    return 0;
}

static void add(struct weight *weight, int64_t self, int64_t total)
{
    cells_add_to(&weight->self, self);
    cells_add_to(&weight->total, total);
}

/* The sums don't know which functions were in one stack, nor what it acted on. */
static bool can_unfold(const struct query_engine *engine)
{
    const struct query_filter *only = &engine->query.only;
    const bool *has_metric = engine->profile->has_metric;

    return (has_metric[METRIC_FUNCTION_SUM] || has_metric[METRIC_FUNCTION_BALANCE]) &&
           engine->function_weights.count && !engine->query.keeps_gains && !only->filter &&
           !only->module && !only->object && !only->subject;
}

void function_weights_unfold(const struct query_engine *engine, enum metric_id metric,
                             struct weight *weights, bool is_by_module)
{
    if (!can_unfold(engine))
        return;

    const struct catalog *catalog = &engine->profile->catalog;
    const struct function *functions = engine->tree.functions.items;
    const int64_t *values = values_of(engine, metric);
    uint32_t other = find_other(&engine->tree);
    struct function_role role;

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        const struct series_def *series = query_series(engine, id);

        if (!function_sums_role(catalog, series, &role) || !metric_includes(metric, role.metric) ||
            !is_selected(engine, series->thread, role))
            continue;

        uint32_t function = function_of(engine, id, role);
        int64_t self = role.is_leaf ? values[id] : 0;

        add(&weights[is_by_module ? functions[function].module : function], self,
            !is_by_module || role.counts_module ? values[id] : 0);
        add(&weights[is_by_module ? functions[other].module : other], cells_subtract(0, self),
            cells_subtract(0, self));
    }
}
