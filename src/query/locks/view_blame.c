/* Who waited for one lock, or for all that the query keeps, and who made them wait. */
#include "query/table/outline.h"

#include <inttypes.h>

#include "query/locks/lock_sums.h"
#include "query/resources/overview.h"
#include "query/unseen/unseen.h"
#include "query/views/views.h"
#include "query/wrappers.h"

enum {
    PATH_FUNCTIONS = 8,
};

static void add_figure(struct outline *outline, const char *name, struct outline_line line)
{
    line.key = outline->table->rows.count;
    if (line.count || line.time_ns)
        outline_add(outline, line, "%s", name);
}

static void add_figures(struct outline *outline, const struct lock_sum *sum)
{
    const struct catalog *catalog = &outline->engine->profile->catalog;
    const struct thread_def *owner = catalog_thread(catalog, sum->owner);
    const struct lock_name *name = &outline->engine->locks.by_object.items[sum->object];
    struct outline_line heading = {.is_open = true};
    bool is_exact = !sum->has_estimated_holds;

    if (sum->address)
        outline_start(outline, "figures", heading, "The %s at 0x%" PRIx64 " in process %" PRIu32,
                      sum->kind, sum->address, name->pid);
    else
        outline_start(outline, "figures", heading, "These locks together");
    if (sum->owner)
        outline_add(outline, (struct outline_line){.thread = sum->owner}, "held by %s %" PRIu32,
                    catalog_string(catalog, owner->name), owner->tid);
    add_figure(outline, "threads",
               (struct outline_line){.count = sum->thread_count, .is_exact = true});
    add_figure(outline, "acquisitions",
               (struct outline_line){.count = sum->acquired, .is_exact = true});
    add_figure(outline, "releases",
               (struct outline_line){.count = sum->released, .is_exact = true});
    add_figure(outline, "failed tries",
               (struct outline_line){.count = sum->failed, .is_exact = true});
    add_figure(outline, "waits", (struct outline_line){.count = sum->contended, .is_exact = true});
    add_figure(outline, "shortest wait",
               (struct outline_line){.time_ns = sum->waits.min_ns, .is_exact = true});
    add_figure(outline, "longest wait",
               (struct outline_line){.time_ns = sum->waits.max_ns, .is_exact = true});
    add_figure(outline, "shortest hold",
               (struct outline_line){.time_ns = sum->holds.min_ns, .is_exact = is_exact});
    add_figure(outline, "longest hold",
               (struct outline_line){.time_ns = sum->holds.max_ns, .is_exact = is_exact});
}

static void add_origin(struct outline *outline, const struct lock_sum *sum)
{
    const struct call_tree *tree = &outline->engine->tree;
    uint32_t origin = outline->engine->locks.by_object.items[sum->object].origin;

    if (!origin || (!sum->address && !outline->table->subject_key))
        return;

    char *path = wrappers_describe_path(tree, tree->node_of_stack.items[origin], PATH_FUNCTIONS);

    outline_start(outline, "origin", (struct outline_line){.is_open = true},
                  "Initialised or first taken in");
    outline_add(outline, (struct outline_line){.stack = origin}, "%s", path);
    free(path);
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
                 {"holds", "All holds", METRIC_LOCK_HOLD}};
    struct outline outline = {.engine = engine, .table = table};
    bool has_drops = overview_has_drops(engine->profile, engine->query.range);
    lock_sum_vec sums = lock_sums_gather(engine, LOCKS_TOGETHER, table->subject_key, &table->ids);

    lock_sums_measure(engine, &sums, &table->ids);
    if (!sums.count)
        return;

    const struct lock_sum *sum = table->data = sums.items;

    table->scale.total = table->subject_key ? sum->wait_ns : table->scale.total;
    table->scale.is_estimate = has_drops || sum->has_estimated_holds;
    for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
        outline_add_stacks(&outline, parts[i].section, parts[i].title,
                           outline_sum_stacks(engine, &table->ids, 1, parts[i].metric, METRIC_NONE),
                           !has_drops && parts[i].metric == METRIC_LOCK_WAIT);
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
