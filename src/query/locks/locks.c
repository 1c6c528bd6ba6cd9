#include "query/locks/parts.h"

#include "query/locks/deadlocks.h"
#include "query/resources/overview.h"
#include "query/unseen/unseen.h"

#define NO_WAIT .emptiness = "No thread waited for a lock in this range."

/* All waiting is blamed on some hold, even where only some holds are timed. */
static bool has_exact_total(const struct profile *profile, const struct query *query)
{
    return query->metric == METRIC_LOCK_BLAME && !query_picks_threads(&query->only) &&
           !query->only.filter && !query->only.module && !overview_has_drops(profile, query->range);
}

static char *describe_deadlock(const struct profile *profile, struct time_range range)
{
    size_t count = deadlocks_count_threads(profile, range);

    if (!count)
        return NULL;
    return memory_format(
        "Deadlock of %zu thread%s; 0 describes it, and %d has the stacks under Deadlocks", count,
        count == 1 ? "" : "s", COLLECTED_LOCKS_INDEX + 1);
}

const struct resource resource_locks = {
    .title = "Locks",
    .collected = COLLECTED_LOCKS,
    .metrics = {{METRIC_LOCK_WAIT, NO_WAIT},
                {METRIC_LOCK_BLAME, ASPECT_HOLDS, NO_WAIT},
                {METRIC_LOCK_HOLD, ASPECT_HOLDS,
                 .emptiness = "No lock was held and released in this range."}},
    .views = {&view_locks, &view_lock_sites, &view_deadlocks, &view_blame},
    .first_view = &view_locks,
    .has_metrics_as_columns = true,
    .has_exact_total = has_exact_total,
    .gauge = {METRIC_LOCK_WAIT, .width = 4, "Lock wait", "All lock wait"},
    .describe_alert = describe_deadlock,
    .subject = "Locking",
    .noun = "locks",
    .summarize = locks_summarize,
    .summary_rank = 1,
    .summarizes_estimates = true,
    .summary_aspects = ASPECT_DEADLOCKS | ASPECT_HOLDS,
    .check = locks_find_gaps,
    .attach_aspects = COLLECTED_LOCKS,
    .missed_before_attach = "locks taken and waits begun",
};
