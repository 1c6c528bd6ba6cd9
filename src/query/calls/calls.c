/* Instrumented calls, and their gaps. */
#include "query/unseen/gap.h"

enum {
    LISTED_DEPTH = 1000,
    TINY_CALL_NS = 30, /* the hooks' cost is known to a few nanoseconds */
    NOTABLE_CALLS = 10000,
};

static bool has_tiny_function(const struct query_engine *engine)
{
    size_t count = engine->tree.functions.count;
    struct {
        double calls;
        double self_ns;
    } *sums = memory_zeroed(count, sizeof *sums);
    bool has_tiny = false;

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        uint32_t metric = query_series(engine, id)->metric;
        uint32_t function = engine->tree.nodes.items[engine->series_nodes.items[id]].function;

        if (metric == METRIC_CALL_COUNT)
            sums[function].calls += (double)query_kept_value(engine, id);
        else if (metric == METRIC_CALL_TIME)
            sums[function].self_ns += (double)query_kept_value(engine, id);
    }
    for (size_t id = 1; id < count; id++)
        has_tiny |=
            sums[id].calls >= NOTABLE_CALLS && sums[id].self_ns < TINY_CALL_NS * sums[id].calls;
    free(sums);
    return has_tiny;
}

static bool has_deep_calls(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);

        if (series->metric == METRIC_CALL_COUNT && query_kept_value(engine, id) &&
            catalog_stack(catalog, series->stack)->depth >= LISTED_DEPTH)
            return true;
    }
    return false;
}

static void check(const struct gap_search *search)
{
    if (has_deep_calls(search->engine))
        unseen_add(search, GAP_HIDDEN,
                   "Calls nest 1,000 deep; deeper ones are listed at that depth, and past 4,096 "
                   "are not timed.");
    if (search->engine->query.metric == METRIC_CALL_TIME && has_tiny_function(search->engine))
        unseen_add(search, GAP_NOTE,
                   "Times are off by a few ns a call, so don't rank tiny functions by them.");
}

#define NO_CALL .emptiness = "No instrumented function ran in this range."

extern const struct view view_calls;

const struct resource resource_calls = {
    .title = "Calls",
    .collected = COLLECTED_CALLS,
    .metrics = {{METRIC_CALL_TIME, NO_CALL}, {METRIC_CALL_COUNT, NO_CALL}},
    .views = {&view_calls},
    .first_view = &view_calls,
    .thread_view = &view_calls,
    .has_metrics_as_columns = true,
    .subject = "Call time",
    .noun = "calls",
    .absence = "No call of an instrumented function was seen",
    .needs = "build the code to be counted with `-finstrument-functions`, in gcc or clang, and "
             "don't define `__cyg_profile_func_enter` in the executable",
    .check = check,
    .check_rank = 1,
    .attach_aspects = COLLECTED_CALLS,
    .missed_before_attach = "functions entered",
};
