#include "query/resources/overview.h"

#include <stdio.h>

enum {
    MANY_TRUNCATED = 5,
};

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

    snprintf(label.text, sizeof label.text, "%.32s%s",
             units_format_counted(overview->samples, "sample").text,
             query_is_filtered(&query->only) ? " in all" : "");
    return label;
}

bool overview_has_many_truncated(const struct overview *overview)
{
    return overview->truncated >= MANY_TRUNCATED && overview->truncated >= overview->samples / 100;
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
    bool is_of_heap = metric_get(metric)->estimated_by == METRIC_ESTIMATED;

    return (metric_needs_hooks(metric) && has_any(profile, METRIC_DROPPED, is_balance, range)) ||
           has_any(profile, metric_get(metric)->estimated_by, is_balance, range) ||
           (is_balance && is_of_heap && *session_get(&profile->session, "releases_missed"));
}

bool overview_is_sampled(const struct query_engine *engine)
{
    return profile_has_sampled(engine->profile, engine->query.metric) &&
           (!profile_has_exact(engine->profile, engine->query.metric) ||
            engine->sampled_total > engine->total / OVERVIEW_EXACT_FRACTION);
}

bool overview_has_exact_total(const struct profile *profile, const struct query *query)
{
    const struct resource *resource = resource_of(query->metric);

    return resource->has_exact_total && resource->has_exact_total(profile, query);
}

const char *overview_name_resident(const struct query_engine *engine)
{
    int64_t difference = 0;
    bool has_overlap = false;

    for (uint32_t id = 1; id < engine->balances.values.count; id++) {
        const struct series_def *series = query_series(engine, id);
        int64_t bytes = engine->balances.values.items[id];

        if (series->metric == METRIC_RSS || series->metric == METRIC_PSS)
            cells_add_to(&difference,
                         series->metric == METRIC_RSS ? bytes : cells_subtract(0, bytes));
        has_overlap |= series->metric == METRIC_RSS && bytes &&
                       !catalog_thread(&engine->profile->catalog, series->thread)->pid;
    }
    return has_overlap && !difference ? "PSS" : "RSS";
}

struct explanation overview_explain(const char *text)
{
    struct explanation explanation;

    snprintf(explanation.text, sizeof explanation.text, "%s", text);
    return explanation;
}

bool overview_names_metric(enum metric_id metric)
{
    return metric_get(metric)->is_always_collected ||
           (metric_get(metric)->collected && !metric_includes(metric, METRIC_CPU));
}

bool overview_lacks(const struct profile *profile, enum metric_id metric)
{
    return (metric != METRIC_CPU || session_is_folded(&profile->session)) &&
           !profile_has(profile, metric);
}

const char *overview_why_unseen(const struct profile *profile, enum metric_id metric)
{
    const struct session *session = &profile->session;

    if (resource_metric_of(metric)->unseen_property)
        return session_get(session, resource_metric_of(metric)->unseen_property);
    if (metric_get(metric)->is_always_collected)
        return "";
    if (resource_of(metric)->unseen_property)
        return session_get(session, resource_of(metric)->unseen_property);
    return overview_was_asked_for(profile, metric) ? session_get(session, "hooks_unseen") : "";
}

bool overview_was_asked_for(const struct profile *profile, enum metric_id metric)
{
    return metric_needs_hooks(metric) &&
           (profile->session.typed.collected & metric_get(metric)->collected);
}

static bool has_kernel_metric(const struct resource *resource, const struct profile *profile)
{
    for (const struct resource_metric *next = resource->metrics; next->id; next++)
        if (metric_get(next->id)->is_always_collected && profile_has(profile, next->id))
            return true;
    return false;
}

static bool offers(const struct resource *resource, const struct profile *profile,
                   enum metric_id metric)
{
    if (metric == resource->metrics->id && resource->is_always_offered)
        return true;
    return profile_has(profile, metric) ||
           (metric == resource->metrics->id &&
            (*overview_why_unseen(profile, metric) ? !has_kernel_metric(resource, profile)
                                                   : overview_was_asked_for(profile, metric)));
}

enum metric_id overview_next_metric(const struct resource *resource, const struct profile *profile,
                                    enum metric_id after)
{
    enum metric_id first = METRIC_NONE;
    bool has_passed = false;

    for (const struct resource_metric *next = resource->metrics; next->id; next++) {
        bool is_offered = offers(resource, profile, next->id);

        if (is_offered && has_passed)
            return next->id;
        first = is_offered && !first ? next->id : first;
        has_passed |= next->id == after;
    }
    return first;
}

struct explanation overview_explain_absence(const struct profile *profile, enum metric_id metric)
{
    const struct resource *resource = resource_of(metric);
    const char *reason = overview_why_unseen(profile, metric);
    const char *subject = resource_metric_of(metric)->subject;
    bool is_hooked = metric_needs_hooks(metric);
    bool is_due = !is_hooked || overview_was_asked_for(profile, metric);
    struct explanation explanation;

    if (session_is_folded(&profile->session))
        return overview_explain("Folded stacks have one weight, and nothing else.");
    if (resource_metric_of(metric)->absence && !*reason)
        return overview_explain(resource_metric_of(metric)->absence);
    if (*reason)
        snprintf(explanation.text, sizeof explanation.text, "%s can't be seen: %.400s.",
                 subject ? subject : resource->subject, reason);
    else if (is_hooked && profile->session.typed.hooks == RECORDED_HOOKS_STARTING)
        return overview_explain("The hooks are being attached.");
    else if (is_due && resource->absence)
        snprintf(explanation.text, sizeof explanation.text, "%s; %s.", resource->absence,
                 resource->needs);
    else if (is_due)
        return overview_explain(is_hooked ? "No process's hooks have reported in this range."
                                          : "This metric was not collected.");
    else
        snprintf(explanation.text, sizeof explanation.text, "%s was not collected; use `-c %s`%s.",
                 subject ? subject : resource->subject, collected_word(resource->collected),
                 profile->session.typed.hooks ? "" : ", or the key a in `dprof top`");
    return explanation;
}

/* NULL if some of the range was measured. */
static const char *explain_no_time(const struct query_engine *engine)
{
    const struct query *query = &engine->query;
    const struct profile *profile = engine->profile;

    if (profile->has_metric[METRIC_PAUSED_TIME] &&
        !profile_measured_ns(profile, METRIC_CPU, query->range))
        return "Collection was paused for all of this range.";
    if (profile->has_metric[METRIC_HOOKED_TIME] && metric_needs_hooks(query->metric) &&
        !profile_measured_ns(profile, query->metric, query->range))
        return "The hooks were off for all of this range.";
    return NULL;
}

static const char *explain_no_rows(const struct query *query)
{
    const struct resource_metric *metric = resource_metric_of(query->metric);
    bool is_cpu = query->metric == METRIC_CPU;

    if (query_picks_stacks(&query->only))
        return "No stack matches the filter in this range.";
    if (query->only.hides_idle && metric_get(query->metric)->has_states)
        return "Every thread was idle in this range, and idle threads are hidden.";
    if (query->only.thread_key && is_cpu)
        return "This thread used no CPU time in this range.";
    if (query_picks_threads(&query->only))
        return is_cpu ? "No thread with that name or id used CPU time in this range."
                      : "No such thread has any data in this range.";
    if (query->keeps_gains && metric->gains_emptiness)
        return metric->gains_emptiness;
    return metric->emptiness ? metric->emptiness : "Nothing was measured in this range.";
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
    if (usual && query_is_filtered(&engine->query.only))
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
        text =
            join(text, memory_format("%s dropped",
                                     units_format_counted(overview->dropped, "hook event").text));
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
        {"runnable", (double)states_ns[STATE_RUNNABLE], false},
        {"blocked",
         (double)states_ns[STATE_DISK] + (double)states_ns[STATE_IO_WAIT] +
             (double)states_ns[STATE_LOCK_WAIT],
         false},
        {"stopped", (double)states_ns[STATE_STOPPED], false},
        {"asleep", (double)states_ns[STATE_SLEEPING] - (double)sum.idle_ns, false},
        {"idle", (double)sum.idle_ns, engine->profile->has_metric[METRIC_WAIT]},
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

char *overview_title(const struct query_engine *engine)
{
    const struct session *session = &engine->profile->session;
    const struct query *query = &engine->query;
    const char *pids = session_get(session, "pids");

    return memory_format(
        "%s%s%.40s: %s%s%s%s", session_get(session, "name"), *pids ? " " : "", pids,
        metric_get(query->metric)->title, query->keeps_gains ? ", gains only" : "",
        query_is_filtered(&query->only) || query->only.hides_idle ? ", filtered" : "",
        overview_is_estimate(engine->profile, query->metric, query->range) ||
                overview_is_sampled(engine)
            ? ", estimated"
            : "");
}

uint64_t overview_start_ns(const struct query_engine *engine)
{
    uint64_t started_ns = (uint64_t)engine->profile->session.typed.started_ns;

    return started_ns ? started_ns + profile_covered(engine->profile, engine->query.range).from_ns
                      : 0;
}
