/* The summary's sentences on memory. */
#include "query/table/summary.h"

#include <stdio.h>

#include "query/memory/leaks/leaks.h"
#include "query/memory/limit.h"
#include "query/memory/live/sites.h"
#include "query/memory/parts.h"
#include "query/memory/rss.h"
#include "query/resources/overview.h"
#include "query/unseen/unseen.h"

enum {
    MANY_SHORT_LIVED = 1000,
    NOTABLE_FRACTION = 4,
    NOTABLE_KEPT_BYTES = 8 << 20,
};

static const struct summary_topic topic = {"memory", "Memory", TOPIC_USUAL};

static struct label format_marked(const struct query_engine *engine, enum metric_id metric,
                                  int64_t value)
{
    struct label label;

    snprintf(label.text, sizeof label.text, "%s%.32s",
             overview_is_estimate(engine->profile, metric, engine->query.range) ? "~" : "",
             units_format(metric_get(metric)->unit, value).text);
    return label;
}

static const char *name_at(struct table *table, const struct query_engine *engine, uint32_t node)
{
    return summary_name(table, engine, engine->tree.nodes.items[node].function);
}

static char *describe_growth(const struct live_sum *sum)
{
    struct label amount = units_format(live_sum_unit(sum), sum->growth);
    struct label duration = units_format(UNIT_NS, (int64_t)sum->growing_ns);

    if (sum->shape == SHAPE_STEADY || sum->shape == SHAPE_STEPS)
        return memory_format("grew %sby %s for %s", sum->shape == SHAPE_STEPS ? "in steps " : "",
                             live_sum_format_rate(sum).text, duration.text);
    return memory_format(sum->shape == SHAPE_ONCE ? "grew once, by %s" : "grew by %s and stopped",
                         amount.text);
}

static void describe_suspect(const struct query_engine *engine, struct table *table,
                             const struct live_sum *top)
{
    static const struct {
        const char *noun;
        enum metric_id metric;
    } kinds[] = {[LIVE_HEAP] = {"heap", METRIC_LIVE_BYTES},
                 [LIVE_MAPPING] = {"mappings", METRIC_MAPPED_BYTES},
                 [LIVE_FD] = {"open descriptors", METRIC_OPEN_FDS},
                 [LIVE_THREAD] = {"unjoined threads", METRIC_UNJOINED_THREADS}};
    bool is_wrapped = top->leaf != top->site;
    AUTO_FREE char *growth = describe_growth(top);

    if (top->kind == LIVE_TOUCHED)
        summary_add(table, &topic, "%s touched the most new pages: they %s.",
                    name_at(table, engine, top->site), growth);
    else
        summary_add(table, &topic, "The top leak suspect is %s%s%s: its %s %s, to %s.",
                    name_at(table, engine, top->site), is_wrapped ? ", via " : "",
                    is_wrapped ? name_at(table, engine, top->leaf) : "", kinds[top->kind].noun,
                    growth,
                    format_marked(engine, kinds[top->kind].metric,
                                  live_sum_unit(top) == UNIT_BYTES ? top->bytes : top->count)
                        .text);
}

static void add_growth(const struct query_engine *engine, struct table *table,
                       const struct leaks *leaks)
{
    struct time_range range = leaks->window.range;
    size_t top = 0;
    bool has_grown = leaks->has_rss && leaks_is_notable(leaks, leaks->rss_growth);

    if (has_grown)
        summary_add(table, &topic, "%s grew by %s in %s, to %s.", overview_name_resident(engine),
                    units_format(UNIT_BYTES, leaks->rss_growth).text,
                    units_format(UNIT_NS, (int64_t)(range.to_ns - range.from_ns)).text,
                    units_format(UNIT_BYTES, leaks->rss_bytes).text);
    while (top < leaks->suspects.count && !leaks->suspects.items[top].growth)
        top++;
    if (top < leaks->suspects.count)
        describe_suspect(engine, table, &leaks->suspects.items[top]);
    else if (has_grown && leaks->warm_up.growth > leaks->rss_growth / 2)
        summary_add(table, &topic, "Most of that was the warm-up of %s, which has ended.",
                    name_at(table, engine, leaks->warm_up.site));
    else if (!has_grown && leak_window_is_long_enough(leaks->window) &&
             profile_has(engine->profile, METRIC_LIVE_BYTES) &&
             !unseen_is_blind_to(engine, COLLECTED_HEAP | ASPECT_HEAP | ASPECT_HELD | ASPECT_LEAKS))
        summary_add(table, &topic,
                    "Nothing that is still held has grown steadily, as a leak would.");
}

static void add_limit(const struct query_engine *engine, struct table *table)
{
    static const struct summary_topic killed_topic = {"killed", "Killed", TOPIC_URGENT};
    const char *killed = session_get(&engine->profile->session, "oom_killed");
    struct limit_state limit = limit_measure(engine->profile, query_alive_until_ns(engine));

    if (*killed)
        summary_add(table, &killed_topic, "%s.", killed);
    else if (limit.bytes)
        summary_add(table, &topic, "The control group uses %s of its limit of %s%s%s.",
                    units_format(UNIT_BYTES, limit.charged_bytes).text,
                    units_format(UNIT_BYTES, limit.bytes).text,
                    limit.left_ns ? ", and at this rate reaches it in about " : "",
                    limit.left_ns ? limit_format_left(limit).text : "");
}

static void add_scan(const struct query_engine *engine, struct table *table,
                     const struct leaks *leaks)
{
    int64_t bytes = query_sum_kept(engine, METRIC_UNREACHABLE_BYTES);
    const struct live_sum *most = NULL;

    if (!live_sums_have_scan(engine))
        return;
    vec_for_each (const struct live_sum, sum, &leaks->suspects)
        most = sum->unreachable_bytes > (most ? most->unreachable_bytes : 0) ? sum : most;
    if (most && !strcmp(call_tree_name_at(&engine->tree, most->site), MARKER_UNRECORDED))
        summary_add(table, &topic,
                    "The last scan found %s unreachable; %s of that is in blocks that the hooks "
                    "didn't see allocated.",
                    format_marked(engine, METRIC_UNREACHABLE_BYTES, bytes).text,
                    units_format_share(most->unreachable_bytes, bytes).text);
    else if (most)
        summary_add(table, &topic, "The last scan found %s unreachable; %s lost %s of that.",
                    format_marked(engine, METRIC_UNREACHABLE_BYTES, bytes).text,
                    name_at(table, engine, most->site),
                    units_format_share(most->unreachable_bytes, bytes).text);
    else
        summary_add(table, &topic, "The last scan found nothing unreachable.");
}

static void add_heap(const struct query_engine *engine, struct table *table)
{
    int64_t peak_bytes = profile_measure_heap(engine->profile, engine->query.range).peak_bytes;
    int64_t blocks = query_sum_kept(engine, METRIC_LIVE_COUNT);
    int64_t allocations = query_sum_kept(engine, METRIC_ALLOC_COUNT);

    summary_add(
        table, &topic, "%s holds %s in %s block%s; %s peak was %s. %s took %s.",
        query_is_filtered(&engine->query.only) ? "This part of the heap" : "The heap",
        format_marked(engine, METRIC_LIVE_BYTES, query_sum_kept(engine, METRIC_LIVE_BYTES)).text,
        format_marked(engine, METRIC_LIVE_COUNT, blocks).text, blocks == 1 ? "" : "s",
        query_is_filtered(&engine->query.only) ? "the whole heap's" : "its",
        format_marked(engine, METRIC_PEAK_BYTES, peak_bytes).text,
        units_format_counted(allocations, "allocation").text,
        units_format(UNIT_BYTES, query_sum_kept(engine, METRIC_ALLOC_BYTES)).text);
}

/* Returns the function, above wrappers, that made the most. Of equals, the first by name wins. */
static uint32_t find_most_short_lived(const struct query_engine *engine, int64_t *most)
{
    const struct call_tree *tree = &engine->tree;
    AUTO_FREE int64_t *sums = memory_zeroed(tree->functions.count, sizeof *sums);
    uint32_t best = 0;
    struct sites sites;

    sites_init(&sites, engine);
    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        if ((engine->series_flags.items[id] & KEPT) &&
            query_series(engine, id)->metric == METRIC_SHORT_LIVED)
            cells_add_to(&sums[tree->nodes.items[sites_find(&sites, engine->series_nodes.items[id])]
                                   .function],
                         engine->sums.values.items[id]);
    }
    for (size_t i = 0; i < tree->functions_by_name.count; i++)
        if (sums[tree->functions_by_name.items[i]] > sums[best])
            best = tree->functions_by_name.items[i];
    *most = sums[best];
    sites_free(&sites);
    return best;
}

static void add_short_lived(const struct query_engine *engine, struct table *table)
{
    int64_t count = query_sum_kept(engine, METRIC_SHORT_LIVED);
    int64_t all = MAX(query_sum_kept(engine, METRIC_ALLOC_COUNT), count);
    int64_t most;

    if (count < MANY_SHORT_LIVED || count < all / NOTABLE_FRACTION)
        return;

    uint32_t function = find_most_short_lived(engine, &most);

    summary_add(
        table, &topic, "%s%s of the allocations were freed within 1 ms; %s made %s of those.",
        overview_is_estimate(engine->profile, METRIC_SHORT_LIVED, engine->query.range) ? "~" : "",
        units_format_share(count, all).text, summary_name(table, engine, function),
        units_format_share(most, count).text);
}

static const char *guess_other(const struct profile *profile, const struct rss_breakdown *found)
{
    if (session_is_attached_late(&profile->session))
        return ", which includes the heap from before the attach";
    if (found->other <= found->rss / NOTABLE_FRACTION || found->kept > found->other / 2 ||
        MAX(found->mapped, found->freed_since_peak) <= found->other / 2)
        return "";
    return found->mapped > found->freed_since_peak
               ? ", which may be the program's own mappings"
               : ", which may be freed heap that the allocator keeps";
}

static void add_rss(const struct query_engine *engine, struct table *table,
                    const struct rss_breakdown *found)
{
    const char *opening = found->is_before_exit ? "Just before the exit, RSS was" : "RSS is";

    if (found->overlap)
        summary_add(table, &topic,
                    "The processes have %s resident, with shared pages counted once.",
                    units_format(UNIT_BYTES, found->rss).text);
    else if (found->untouched)
        summary_add(
            table, &topic, "%s %s, with at least %s of the heap untouched or swapped out.", opening,
            units_format(UNIT_BYTES, found->rss).text,
            format_marked(engine, METRIC_LIVE_BYTES, cells_magnitude(found->untouched)).text);
    else
        summary_add(
            table, &topic, "%s %s: %s of heap, %s of files, %s shared and %s of other memory%s.",
            opening, units_format(UNIT_BYTES, found->rss).text,
            format_marked(engine, METRIC_LIVE_BYTES, found->heap).text,
            units_format(UNIT_BYTES, found->files).text,
            units_format(UNIT_BYTES, found->shared).text,
            format_marked(engine, METRIC_LIVE_BYTES, cells_add(found->overhead, found->other)).text,
            guess_other(engine->profile, found));
}

static void add_resident(const struct query_engine *engine, struct table *table)
{
    struct rss_breakdown found = rss_measure(engine);

    if (!found.rss || query_is_filtered(&engine->query.only))
        return;
    if (profile_has(engine->profile, METRIC_LIVE_BYTES))
        add_rss(engine, table, &found);
    if (found.kept >= MAX(NOTABLE_KEPT_BYTES, found.rss / NOTABLE_FRACTION))
        summary_add(table, &topic, "The allocator keeps %s of free memory resident.",
                    units_format(UNIT_BYTES, found.kept).text);
}

void memory_summarize(const struct query_engine *engine, struct table *table)
{
    const struct profile *profile = engine->profile;

    if (profile_has(profile, METRIC_LIVE_BYTES) || profile_has(profile, METRIC_OPEN_FDS) ||
        profile_has(profile, METRIC_RSS)) {
        struct leaks leaks = leaks_find(engine, &table->ids);

        add_growth(engine, table, &leaks);
        add_scan(engine, table, &leaks);
        vec_free(&leaks.suspects);
    }
    add_limit(engine, table);
    if (profile_has(profile, METRIC_LIVE_BYTES)) {
        add_heap(engine, table);
        add_short_lived(engine, table);
    } else if (*session_get(&profile->session, "heap_unseen")) {
        summary_add(table, &topic, "%s", overview_explain_absence(profile, METRIC_LIVE_BYTES).text);
    }
    add_resident(engine, table);
}
