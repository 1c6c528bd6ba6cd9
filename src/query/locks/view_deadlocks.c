/* The latest deadlocks in the range, each as a cycle of threads with their stacks. */
#include "query/table/outline.h"

#include <inttypes.h>

#include "query/locks/deadlocks.h"
#include "query/unseen/unseen.h"

static void add_link(struct outline *outline, const struct deadlock_link *link)
{
    const struct catalog *catalog = &outline->engine->profile->catalog;
    const struct thread_def *thread = catalog_thread(catalog, link->thread);
    const struct thread_def *holder = catalog_thread(catalog, link->holder);

    outline_add(
        outline,
        (struct outline_line){.key = query_thread_key(&outline->engine->profile->catalog, thread),
                              .stack = link->stack,
                              .thread = link->thread,
                              .is_open = true},
        "%s %" PRIu32 " waits for %s, held by %s %" PRIu32, catalog_string(catalog, thread->name),
        thread->tid, query_object_name(outline->engine, link->lock),
        catalog_string(catalog, holder->name), holder->tid);
}

static void build_deadlocks(const struct query_engine *engine, struct table *table)
{
    struct outline outline = {.engine = engine, .table = table};
    struct deadlocks found = deadlocks_find(engine->profile, engine->query.range);

    for (size_t i = 0; i < found.links.count; i++) {
        const struct deadlock_link *link = &found.links.items[i];
        struct outline_line heading = {.key = link->cycle, .is_open = true};
        bool is_first = !i || link[-1].cycle != link->cycle;

        if (is_first && found.is_ongoing)
            outline_start(&outline, "deadlock", heading, "A deadlock");
        else if (is_first)
            outline_start(&outline, "deadlock", heading, "A deadlock, last seen at %.1f s",
                          (double)found.seen_ns / NS_PER_S);
        add_link(&outline, link);
    }
    vec_free(&found.links);
}

const struct view view_deadlocks = {
    .name = "deadlocks",
    .title = "Deadlocks",
    .metric = METRIC_LOCK_WAIT,
    .emptiness = "No deadlock was seen in this range. Only cycles of mutexes and write locks "
                 "within one process are looked for.",
    .is_tree = true,
    .has_fixed_order = true,
    .is_outline = true,
    .aspects = ASPECT_DEADLOCKS,
    .has_no_stacks = true,
    .shown = {&outline_text},
    .exported = {&column_depth, &outline_text, &outline_thread, &outline_stack},
    .build = build_deadlocks,
    .enter.action = ENTER_SOURCE,
};
