/* System calls: their sentences in the summary, and their gaps. */
#include "query/syscalls/syscall_sums.h"
#include "query/table/summary.h"
#include "query/unseen/gap.h"

#define NO_CALL .emptiness = "No thread was seen in a system call in this range."

static const struct summary_topic topic = {"syscalls", "Syscalls", TOPIC_USUAL};

static bool has_exact_total(const struct profile *profile, const struct query *query)
{
    return profile_has_exact(profile, query->metric) && !query->only.filter &&
           !query->only.module && !profile_count(profile, METRIC_SYSCALL_LOST, query->range);
}

static void summarize(const struct query_engine *engine, struct table *table)
{
    if (!profile_has_exact(engine->profile, METRIC_SYSCALL_COUNT))
        return;

    AUTO_FREE syscall_sum_vec sums = syscall_sums_gather(engine, &table->ids);
    const struct syscall_sum *most = sums.items;
    const struct syscall_sum *worst = sums.items;
    struct syscall_sum all = {0};

    vec_for_each (const struct syscall_sum, sum, &sums) {
        cells_add_to(&all.calls, sum->calls);
        cells_add_to(&all.errors, sum->errors);
        most = sum->calls > most->calls ? sum : most;
        worst = sum->errors > worst->errors ? sum : worst;
    }
    if (all.calls > 0)
        summary_add(table, &topic, "Of %s, %s were %.100s%s%s%s%.100s.",
                    units_format_counted(all.calls, "system call").text,
                    units_format_share(most->calls, all.calls).text, most->name,
                    all.errors ? "; " : "",
                    all.errors ? units_format(UNIT_COUNT, all.errors).text : "",
                    all.errors ? " failed, most of them " : "", all.errors ? worst->name : "");
}

/* CPU time in the kernel whose stack has no names. */
static int64_t sum_unnamed_ns(const struct query_engine *engine)
{
    int64_t sum_ns = 0;

    for (uint32_t id = 1; id < engine->series_flags.count; id++)
        if ((engine->series_flags.items[id] & SELECTED_CPU) &&
            !strcmp(call_tree_name_at(&engine->tree, engine->series_nodes.items[id]), "[kernel]"))
            cells_add_to(&sum_ns, engine->sums.values.items[id]);
    return sum_ns;
}

static void check(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct query_filter *only = &engine->query.only;
    const char *missed = session_get(&engine->profile->session, "syscalls_missed");
    int64_t lost = profile_count(engine->profile, METRIC_SYSCALL_LOST, engine->query.range);

    if (!profile_has_exact(engine->profile, METRIC_SYSCALL_COUNT)) {
        int64_t unnamed_ns = sum_unnamed_ns(engine);

        if (unseen_is_notable(unnamed_ns, cells_add(engine->total, unnamed_ns)))
            unseen_add(search, GAP_HIDDEN,
                       "%s of CPU time in the kernel is in no row, since it has no stacks.",
                       units_format(UNIT_NS, unnamed_ns).text);
        unseen_add(search, GAP_BLUR,
                   "Times are estimates; as root, `-c wall,syscalls` counts and times every call.");
        return;
    }
    if (*missed)
        unseen_add(search, GAP_HIDDEN, "Not every system call is seen: %.400s.", missed);
    if (lost)
        unseen_add(search, GAP_HIDDEN, "About %s were lost, since dprof could not keep up.",
                   units_format_counted(lost, "system call").text);
    if (((search->aspects & ASPECT_STACKS) && !search->is_for_summary) || only->filter ||
        only->module)
        unseen_add(search, GAP_BLUR,
                   "System calls by stack are an estimate: only some have their own stacks.");
}

const struct resource resource_syscalls = {
    .title = "Syscalls",
    .collected = COLLECTED_SYSCALLS,
    .metrics = {{METRIC_SYSCALL_TIME, NO_CALL}, {METRIC_SYSCALL_COUNT, NO_CALL}},
    .views = {&view_syscalls, &view_syscall_details},
    .first_view = &view_syscalls,
    .has_metrics_as_columns = true,
    .has_exact_total = has_exact_total,
    .subject = "System calls",
    .noun = "system calls",
    .summarize = summarize,
    .summary_rank = 3,
    .check = check,
    .check_rank = 1,
};
