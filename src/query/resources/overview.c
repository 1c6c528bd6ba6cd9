#include "query/resources/overview.h"

#include <stdio.h>

#include "base/clock.h"

struct overview overview_measure(const struct profile *profile, struct time_range range)
{
    int64_t rate_hz = profile_level(profile, METRIC_RATE, range.to_ns);

    return (struct overview){
        .covered = profile_covered(profile, range),
        .samples = profile_count(profile, METRIC_SAMPLES, range),
        .lost = profile_count(profile, METRIC_LOST, range),
        .truncated = profile_count(profile, METRIC_TRUNCATED, range),
        .paused_ns = profile_count(profile, METRIC_PAUSED_TIME, range),
        .unhooked_ns = (int64_t)(profile_measured_ns(profile, METRIC_CPU, range) -
                                 profile_measured_ns(profile, METRIC_IO_COUNT, range)),
        .estimated = profile_count_before(profile, METRIC_ESTIMATED, range.to_ns),
        .dropped = profile_count_before(profile, METRIC_DROPPED, range.to_ns),
        .rate_hz = rate_hz ? rate_hz : profile->session.typed.frequency_hz,
        .threads = profile_level(profile, METRIC_THREADS, range.to_ns),
        .uncovered_threads = profile_level(profile, METRIC_UNCOVERED_THREADS, range.to_ns),
    };
}

struct label overview_describe_samples(const struct overview *overview, const struct query *query)
{
    struct label label;

    snprintf(label.text, sizeof label.text, "%.24s sample%s%s",
             units_format(UNIT_COUNT, overview->samples).text, overview->samples == 1 ? "" : "s",
             query_picks_threads(&query->only) || query_picks_stacks(&query->only) ? " in all"
                                                                                   : "");
    return label;
}

static bool has_any(const struct profile *profile, enum metric_id count, bool is_balance,
                    struct time_range range)
{
    return profile->has_metric[count] &&
           (is_balance ? profile_count_before(profile, count, range.to_ns)
                       : profile_count(profile, count, range));
}

bool overview_has_drops(const struct profile *profile, struct time_range range)
{
    return has_any(profile, METRIC_DROPPED, false, range);
}

bool overview_is_estimate(const struct profile *profile, enum metric_id metric,
                          struct time_range range)
{
    bool is_balance = metric_get(metric)->is_balance;
    enum metric_id sampled = metric_is_of_heap(metric) ? METRIC_ESTIMATED
                             : metric_is_of_io(metric) ? METRIC_IO_ESTIMATED
                             : metric == METRIC_LOCK_HOLD || metric == METRIC_LOCK_BLAME
                                 ? METRIC_LOCK_ESTIMATED
                                 : METRIC_NONE;

    return (metric_get(metric)->marker && has_any(profile, METRIC_DROPPED, is_balance, range)) ||
           has_any(profile, sampled, is_balance, range) ||
           (is_balance && metric_is_of_heap(metric) &&
            *session_get(&profile->session, "releases_missed"));
}

bool overview_has_exact_total(const struct profile *profile, const struct query *query)
{
    if (query->metric == METRIC_ALLOC_BYTES || query->metric == METRIC_ALLOC_COUNT)
        return !query_picks_stacks(&query->only);
    return (metric_is_of_io(query->metric) ||
            (query->metric == METRIC_LOCK_BLAME && !query_picks_threads(&query->only))) &&
           !query->only.filter && !query->only.module && !overview_has_drops(profile, query->range);
}

struct explanation overview_explain(const char *text)
{
    struct explanation explanation;

    snprintf(explanation.text, sizeof explanation.text, "%s", text);
    return explanation;
}

bool overview_lacks(const struct profile *profile, enum metric_id metric)
{
    return (metric != METRIC_CPU || session_is_folded(&profile->session)) &&
           !profile_has(profile, metric);
}

const char *overview_why_unseen(const struct profile *profile, enum metric_id metric)
{
    const struct session *session = &profile->session;

    if (metric_is_of_memory(metric))
        return session_get(session, "heap_unseen");
    return overview_was_asked_for(profile, metric) ? session_get(session, "hooks_unseen") : "";
}

bool overview_was_asked_for(const struct profile *profile, enum metric_id metric)
{
    return metric_get(metric)->marker &&
           (profile->session.typed.collected & metric_collected(metric));
}

struct explanation overview_explain_absence(const struct profile *profile, enum metric_id metric)
{
    const char *reason = overview_why_unseen(profile, metric);
    const char *subject = metric_is_of_io(metric)      ? "I/O"
                          : metric_is_of_locks(metric) ? "Locking"
                          : metric_is_of_calls(metric) ? "Call time"
                          : !*reason                   ? "Memory"
                          : metric_is_of_heap(metric)  ? "The heap"
                                                       : "Mappings and descriptors";
    struct explanation explanation;

    if (session_is_folded(&profile->session))
        return overview_explain("Folded stacks have one weight, and nothing else.");
    if (metric == METRIC_WALL)
        return overview_explain("Waits were not sampled; to get them, collect with `-c cpu,wall`.");
    if (!metric_get(metric)->marker)
        return overview_explain("This metric was not collected.");
    if (*reason)
        snprintf(explanation.text, sizeof explanation.text, "%s can't be seen: %.400s.", subject,
                 reason);
    else if (profile->session.typed.hooks == RECORDED_HOOKS_STARTING)
        return overview_explain("The hooks are being attached.");
    else if (overview_was_asked_for(profile, metric) && metric_is_of_calls(metric))
        return overview_explain(
            "No call of an instrumented function was seen; " OVERVIEW_INSTRUMENTING_HINT ".");
    else if (overview_was_asked_for(profile, metric))
        return overview_explain("No process's hooks have reported in this range.");
    else
        snprintf(explanation.text, sizeof explanation.text, "%s was not collected; use `-c %s`%s.",
                 subject, metric_collector(metric),
                 profile->session.typed.hooks ? "" : ", or the key a in `dprof top`");
    return explanation;
}

static const char *explain_no_memory(const struct query *query)
{
    if (query->keeps_gains && query->metric == METRIC_GROWTH_BYTES)
        return "No stack's heap grew in this range.";
    if (metric_get(query->metric)->is_balance)
        return "Nothing of this kind is held.";
    return query->metric == METRIC_GROWTH_BYTES ? "No stack's heap changed in this range."
                                                : "There were no such allocations in this range.";
}

/* NULL if some of the range was measured. */
static const char *explain_no_time(const struct query_engine *engine)
{
    const struct query *query = &engine->query;
    const struct profile *profile = engine->profile;

    if (profile->has_metric[METRIC_PAUSED_TIME] &&
        !profile_measured_ns(profile, METRIC_CPU, query->range))
        return "Collection was paused for all of this range.";
    if (profile->has_metric[METRIC_HOOKED_TIME] && metric_get(query->metric)->marker &&
        !profile_measured_ns(profile, query->metric, query->range))
        return "The hooks were off for all of this range.";
    return NULL;
}

static const char *explain_no_rows(const struct query *query)
{
    bool is_cpu = query->metric == METRIC_CPU;

    if (query_picks_stacks(&query->only))
        return "No stack matches the filter in this range.";
    if (query->only.hides_idle && query->metric == METRIC_WALL)
        return "Every thread was idle in this range, and idle threads are hidden.";
    if (query->only.thread_key && is_cpu)
        return "This thread used no CPU time in this range.";
    if (query_picks_threads(&query->only))
        return is_cpu ? "No thread with that name or id used CPU time in this range."
                      : "No such thread has any data in this range.";
    if (metric_is_of_memory(query->metric))
        return explain_no_memory(query);
    if (metric_is_of_io(query->metric))
        return "There was no such I/O in this range.";
    if (metric_is_of_calls(query->metric))
        return "No instrumented function ran in this range.";
    if (metric_is_of_locks(query->metric))
        return query->metric == METRIC_LOCK_HOLD ? "No lock was held and released in this range."
                                                 : "No thread waited for a lock in this range.";
    return is_cpu ? "The target used no CPU time in this range: it was idle or waiting."
                  : "Nothing was measured in this range.";
}

struct explanation overview_explain_emptiness(const struct query_engine *engine, const char *usual,
                                              bool is_blind)
{
    if (overview_lacks(engine->profile, engine->query.metric))
        return overview_explain_absence(engine->profile, engine->query.metric);
    if (explain_no_time(engine))
        return overview_explain(explain_no_time(engine));
    if (is_blind)
        return overview_explain(
            query_picks_stacks(&engine->query.only)
                ? "Nothing that was seen matches the filter, but this view can't see everything."
                : "This view has nothing to list, but it can't see everything.");
    if (usual &&
        (query_picks_stacks(&engine->query.only) || query_picks_threads(&engine->query.only)))
        usual = "This view has nothing to list for what the filter keeps.";
    if (engine->query.only.object)
        usual = "No file, socket or lock with such a name has any data in this range.";
    return overview_explain(usual ? usual : explain_no_rows(&engine->query));
}

static char *join_with(char *text, const char *separator, char *more)
{
    char *joined = memory_format("%s%s%s", text, *text ? separator : "", more);

    free(text);
    free(more);
    return joined;
}

static char *join(char *text, char *more)
{
    return join_with(text, ", ", more);
}

char *overview_describe_flaws(const struct overview *overview)
{
    char *text = memory_copy_text("");

    if (overview->lost)
        text = join(text,
                    memory_format("%s lost (%s)", units_format(UNIT_COUNT, overview->lost).text,
                                  units_format_share(overview->lost,
                                                     cells_add(overview->lost, overview->samples))
                                      .text));
    if (overview->dropped)
        text = join(text, memory_format("%s hook event%s dropped",
                                        units_format(UNIT_COUNT, overview->dropped).text,
                                        overview->dropped == 1 ? "" : "s"));
    if (overview->truncated)
        text = join(text,
                    memory_format("%s truncated",
                                  units_format_share(overview->truncated, overview->samples).text));
    if (overview->paused_ns)
        text = join(
            text, memory_format("paused for %s", units_format(UNIT_NS, overview->paused_ns).text));
    if (overview->unhooked_ns >= OVERVIEW_NOTABLE_UNHOOKED_NS)
        text = join(text, memory_format("no hooks for %s",
                                        units_format(UNIT_NS, overview->unhooked_ns).text));
    if (overview->uncovered_threads)
        text = join(text, memory_format("%s of %s threads not sampled",
                                        units_format(UNIT_COUNT, overview->uncovered_threads).text,
                                        units_format(UNIT_COUNT, overview->threads).text));
    return text;
}

char *overview_describe_usage(const struct query_engine *engine, bool is_brief)
{
    struct thread_usage sum = query_sum_usage(engine);
    double all_ns = (double)usage_total_ns(&sum);
    const int64_t *states_ns = sum.states_ns;
    const struct {
        const char *name;
        double time_ns;
        bool is_always_shown;
    } parts[] = {
        {"user", (double)sum.user_ns, true},
        {is_brief ? "sys" : "system", (double)sum.system_ns, true},
        {is_brief ? "ready" : "runnable", (double)states_ns[STATE_RUNNABLE], false},
        {"blocked",
         (double)states_ns[STATE_DISK] + (double)states_ns[STATE_IO_WAIT] +
             (double)states_ns[STATE_LOCK_WAIT],
         false},
        {"stopped", (double)states_ns[STATE_STOPPED], false},
        {"idle", (double)states_ns[STATE_SLEEPING], engine->profile->has_metric[METRIC_WAIT]},
        {"unknown",
         (double)states_ns[STATE_UNKNOWN] + (double)states_ns[STATE_RUNNING] - (double)sum.user_ns -
             (double)sum.system_ns,
         false},
    };
    char *text = memory_copy_text("");

    for (size_t i = 0; all_ns > 0 && i < ARRAY_COUNT(parts); i++)
        if (parts[i].is_always_shown || parts[i].time_ns >= all_ns / 200)
            text = join_with(
                text, is_brief ? " " : ", ",
                memory_format("%s %.0f%%", parts[i].name, 100 * parts[i].time_ns / all_ns));
    return text;
}
