/* The chain behind one wait, or behind all that the query keeps: who ended it, what those threads
 * waited for meanwhile, who ended that, and so on. */
#include "query/wall/parts.h"

#include "query/tree/wrappers.h"
#include "query/unseen/gap.h"
#include "query/views/views.h"
#include "query/wakers/chain.h"

static void add_step(struct outline *outline, const u32_vec *ids, size_t step, const char *site)
{
    static const char *const sections[CHAIN_MAX_STEPS][2] = {{"wakers", "behind"},
                                                             {"wakers2", "behind2"},
                                                             {"wakers3", "behind3"},
                                                             {"wakers4", "behind4"}};
    const struct query_engine *engine = outline->engine;
    AUTO_FREE char *title = step ? memory_format("The wait in %.100s was ended by", site)
                                 : memory_copy_text("Ended by");

    outline_add_stacks(outline, sections[step][0], title,
                       outline_sum_stacks(engine, ids, 1, METRIC_WAIT_BLAME, METRIC_NONE), false);
    outline_add_stacks(outline, sections[step][1], "What they waited for meanwhile",
                       outline_sum_stacks(engine, ids, 1, METRIC_WAKER_WAIT, METRIC_NONE), false);
}

static void build_wakers(const struct query_engine *engine, struct table *table)
{
    struct outline outline = {.engine = engine, .table = table};
    uint64_t seen[CHAIN_MAX_STEPS] = {0};
    u32_vec *ids = &table->ids;
    const char *site = "";

    vec_reset(ids, engine->series_values.count);
    for (uint32_t id = 1; id < ids->count; id++)
        ids->items[id] = engine->series_values.items[id] &&
                         query_state_of(engine, id) > STATE_RUNNABLE &&
                         (!table->subject_key || waits_key_of(engine, id) == table->subject_key);
    table->scale.total = chain_sum_ns(engine, ids, 1, METRIC_WAIT);
    table->scale.is_estimate = true;
    outline_add_stacks(&outline, "waiters", "Waiters",
                       outline_sum_stacks(engine, ids, 1, METRIC_WAIT, METRIC_NONE), true);
    chain_add_wakers(engine, ids, 1);
    for (size_t step = 0; step < CHAIN_MAX_STEPS; step++) {
        add_step(&outline, ids, step, site);

        struct stack_sum behind = chain_advance(engine, ids, 1);

        for (size_t i = 0; i < step; i++)
            behind.series = seen[i] == behind.key ? 0 : behind.series;
        if (!behind.series)
            break;
        seen[step] = behind.key;
        site = call_tree_name_at(&engine->tree, query_role(engine, behind.series)->site);
    }
}

const struct view view_wakers = {
    .name = "wakers",
    .title = "Wakers",
    .metric = METRIC_WALL,
    .aspects = ASPECT_WAKERS,
    .emptiness = "No thread was blocked in this range.",
    .is_opened = true,
    OUTLINE_VIEW,
    .build = build_wakers,
    .follows = &view_stacks,
};
