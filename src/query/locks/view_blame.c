/* Who waited for one lock, or for all that the query keeps, and who made them wait. */
#include "query/table/outline.h"

#include <inttypes.h>

#include "query/locks/lock_sums.h"
#include "query/resources/overview.h"
#include "query/unseen/unseen.h"
#include "query/views/views.h"
#include "query/wakers/chain.h"

static void add_figures(struct outline *outline, const struct lock_sum *sum)
{
    const struct catalog *catalog = &outline->engine->profile->catalog;
    const struct thread_def *owner = catalog_thread(catalog, sum->owner);
    const struct lock_name *name = &outline->engine->locks.by_id.items[sum->object];
    struct outline_line heading = {.is_open = true};
    bool has_exact_holds = !sum->has_estimated_holds;
    const struct {
        const char *name;
        struct outline_line line;
    } figures[] = {
        {"threads", {.count = sum->thread_count, .is_exact = true}},
        {"acquisitions", {.count = sum->acquired, .is_exact = true}},
        {"releases", {.count = sum->released, .is_exact = true}},
        {"failed tries", {.count = sum->failed, .is_exact = true}},
        {"waits", {.count = sum->contended, .is_exact = true}},
        {"shortest wait", {.time_ns = sum->waits.min_ns, .is_exact = true}},
        {"longest wait", {.time_ns = sum->waits.max_ns, .is_exact = true}},
        {"shortest hold", {.time_ns = sum->holds.min_ns, .is_exact = has_exact_holds}},
        {"longest hold", {.time_ns = sum->holds.max_ns, .is_exact = has_exact_holds}},
    };

    if (sum->address && !name->pid)
        outline_start(outline, "figures", heading, "The %s that processes share, at 0x%" PRIx64,
                      sum->kind, sum->address);
    else if (sum->address)
        outline_start(outline, "figures", heading, "The %s at 0x%" PRIx64 " in process %" PRIu32,
                      sum->kind, sum->address, name->pid);
    else
        outline_start(outline, "figures", heading, "%s",
                      sum->lock_count > 1 || sum->has_more_locks ? "These locks together"
                                                                 : "This lock");
    if (sum->owner)
        outline_add(outline, (struct outline_line){.thread = sum->owner}, "held by %s %" PRIu32,
                    catalog_string(catalog, owner->name), owner->tid);
    for (size_t i = 0; i < ARRAY_COUNT(figures); i++) {
        struct outline_line line = figures[i].line;

        line.key = outline->table->rows.count;
        if (line.count || line.time_ns)
            outline_add(outline, line, "%s", figures[i].name);
    }
}

static void add_origin(struct outline *outline, const struct lock_sum *sum)
{
    uint32_t origin = outline->engine->locks.by_id.items[sum->object].origin;

    if (!origin || (!sum->address && !outline->table->subject_key))
        return;
    outline_start(outline, "origin", (struct outline_line){.is_open = true},
                  "Initialised or first taken in");
    outline_add(outline, (struct outline_line){.stack = origin}, "%s",
                outline_describe_path(outline, origin));
}

static void build_blame(const struct query_engine *engine, struct table *table)
{
    static const struct {
        const char *section;
        const char *title;
        enum metric_id metric;
    } parts[] = {{"waiters", "Waiters", METRIC_LOCK_WAIT},
                 {"holders", "Holders, by the waiting that they caused", METRIC_LOCK_BLAME},
                 {"io", "Their I/O during those holds", METRIC_LOCK_IO},
                 {"behind", "What they waited for meanwhile", METRIC_WAKER_WAIT},
                 {"holds", "All holds", METRIC_LOCK_HOLD}};
    struct outline outline = {.engine = engine, .table = table};
    bool has_drops = overview_has_drops(engine->profile, engine->query.range);
    lock_sum_vec sums = lock_sums_gather(engine, LOCKS_TOGETHER, table->subject_key, &table->ids);

    lock_sums_measure(engine, &sums, &table->ids);
    if (!sums.count)
        return;

    const struct lock_sum *sum = table->data = sums.items;

    table->scale.total = table->subject_key ? sum->wait_ns : table->scale.total;
    table->scale.is_estimate = has_drops || sum->has_estimated_holds || lock_sum_is_sampled(sum);
    chain_add_behind(engine, &table->ids, 1);
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        outline_add_stacks(&outline, parts[i].section, parts[i].title,
                           outline_sum_stacks(engine, &table->ids, 1, parts[i].metric, METRIC_NONE),
                           !has_drops && !lock_sum_is_sampled(sum) &&
                               parts[i].metric == METRIC_LOCK_WAIT);
    add_figures(&outline, sum);
    add_origin(&outline, sum);
}

const struct view view_blame = {
    .name = "blame",
    .title = "Blame",
    .metric = METRIC_LOCK_WAIT,
    .aspects = ASPECT_HOLDS,
    .emptiness = LOCK_SUMS_EMPTINESS,
    .is_opened = true,
    OUTLINE_VIEW,
    .build = build_blame,
    .follows = &view_stacks,
};
