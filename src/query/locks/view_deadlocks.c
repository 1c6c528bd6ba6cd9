/* The latest deadlocks in the range, each as a cycle of threads with their stacks, and then
 * the threads that are stuck in any other way. */
#include "query/table/outline.h"

#include <inttypes.h>

#include "query/locks/deadlocks.h"
#include "query/locks/lock_sums.h"
#include "query/locks/stuck.h"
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
        thread->tid, lock_sums_phrase(outline->engine, outline->table, link->lock),
        catalog_string(catalog, holder->name), holder->tid);
}

enum stuck_group {
    GROUP_STUCK,
    GROUP_ASLEEP,
    GROUP_QUEUED,
};

static enum stuck_group group_of(const struct stuck_thread *one)
{
    return one->may_be_idle ? GROUP_ASLEEP : one->is_behind_deadlock ? GROUP_QUEUED : GROUP_STUCK;
}

static void add_stuck(struct outline *outline, const stuck_vec *stuck, enum stuck_group group,
                      const char *title)
{
    const struct query_engine *engine = outline->engine;
    const struct catalog *catalog = &engine->profile->catalog;
    bool has_started = false;

    vec_for_each (const struct stuck_thread, one, stuck) {
        const struct series_def *series = query_series(engine, one->series);
        const struct thread_def *thread = catalog_thread(catalog, series->thread);
        const struct thread_def *owner = catalog_thread(catalog, one->owner);
        struct outline_line line = {.key = query_thread_key(catalog, thread),
                                    .stack = series->stack,
                                    .thread = series->thread,
                                    .is_open = group == GROUP_STUCK};
        AUTO_FREE char *holder =
            one->owner ? memory_format(", held by %s %" PRIu32,
                                       catalog_string(catalog, owner->name), owner->tid)
                       : memory_copy_text("");

        if (group_of(one) != group)
            continue;
        if (!has_started)
            outline_start(outline, "stuck", (struct outline_line){.key = group, .is_open = true},
                          "%s", title);
        has_started = true;
        if (one->lock)
            outline_add(outline, line, "%s %" PRIu32 " waits for %s%s",
                        catalog_string(catalog, thread->name), thread->tid,
                        lock_sums_phrase(engine, outline->table, one->lock), holder);
        else
            outline_add(outline, line, "%s %" PRIu32 " sleeps in %s",
                        catalog_string(catalog, thread->name), thread->tid,
                        outline_describe_path(outline, series->stack));
    }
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

    AUTO_FREE stuck_vec stuck = stuck_find(engine);

    add_stuck(&outline, &stuck, GROUP_QUEUED, "Waiting for a thread that is in a deadlock");
    add_stuck(&outline, &stuck, GROUP_STUCK, "Stuck, in no cycle that can be found");
    add_stuck(&outline, &stuck, GROUP_ASLEEP, "Asleep throughout, for a lock or for work");
}

const struct view view_deadlocks = {
    .name = "deadlocks",
    .title = "Deadlocks",
    .metric = METRIC_LOCK_WAIT,
    .emptiness = "No deadlock was seen in this range, and no thread is stuck on a lock.",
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
