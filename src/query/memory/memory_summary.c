/* The summary's sentences on memory. */
#include "query/table/summary.h"

#include <stdio.h>

#include "query/memory/leaks.h"
#include "query/memory/parts.h"
#include "query/memory/rss.h"
#include "query/memory/sites.h"
#include "query/resources/overview.h"
#include "query/unseen/unseen.h"

enum {
    MANY_SHORT_LIVED = 1000,
    NOTABLE_FRACTION = 4,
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

    summary_add(table, &topic, "The top leak suspect is %s%s%s: its %s grew by %s for %s, to %s.",
                name_at(table, engine, top->site), is_wrapped ? ", via " : "",
                is_wrapped ? name_at(table, engine, top->leaf) : "", kinds[top->kind].noun,
                live_sum_format_rate(top).text,
                units_format(UNIT_NS, (int64_t)top->growing_ns).text,
                format_marked(engine, kinds[top->kind].metric,
                              live_sum_unit(top) == UNIT_BYTES ? top->bytes : top->count)
                    .text);
}

static void add_leak(const struct query_engine *engine, struct table *table)
{
    struct time_range all = leaks_find_range(engine);
    AUTO_FREE live_sum_vec suspects = leaks_find(engine, &table->ids);

    if (suspects.count)
        describe_suspect(engine, table, suspects.items);
    else if (all.to_ns - all.from_ns >= LEAKS_MIN_WINDOW_NS &&
             profile_has(engine->profile, METRIC_LIVE_BYTES) &&
             !unseen_is_blind_to(engine, COLLECTED_HEAP | ASPECT_HEAP | ASPECT_HELD | ASPECT_LEAKS))
        summary_add(table, &topic,
                    "Nothing that is still held has grown steadily, as a leak would.");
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

static const char *guess_other(const struct rss_breakdown *found)
{
    if (found->other <= found->rss / NOTABLE_FRACTION ||
        MAX(found->mapped, found->freed_since_peak) <= found->other / 2)
        return "";
    return found->mapped > found->freed_since_peak
               ? ", which may be the program's own mappings"
               : ", which may be freed heap that the allocator keeps";
}

static void add_rss(const struct query_engine *engine, struct table *table)
{
    struct rss_breakdown found = rss_measure(engine);
    const char *opening = found.is_before_exit ? "Just before the exit, RSS was" : "RSS is";

    if (!found.rss || query_is_filtered(&engine->query.only))
        return;
    if (found.untouched)
        summary_add(
            table, &topic, "%s %s, with at least %s of the heap untouched or swapped out.", opening,
            units_format(UNIT_BYTES, found.rss).text,
            format_marked(engine, METRIC_LIVE_BYTES, cells_magnitude(found.untouched)).text);
    else
        summary_add(
            table, &topic, "%s %s: %s of heap, %s of files, %s shared and %s of other memory%s.",
            opening, units_format(UNIT_BYTES, found.rss).text,
            format_marked(engine, METRIC_LIVE_BYTES, found.heap).text,
            units_format(UNIT_BYTES, found.files).text, units_format(UNIT_BYTES, found.shared).text,
            format_marked(engine, METRIC_LIVE_BYTES, cells_add(found.overhead, found.other)).text,
            session_is_attached_late(&engine->profile->session)
                ? ", which includes the heap from before the attach"
                : guess_other(&found));
}

void memory_summarize(const struct query_engine *engine, struct table *table)
{
    const struct profile *profile = engine->profile;

    if (profile_has(profile, METRIC_LIVE_BYTES) || profile_has(profile, METRIC_OPEN_FDS))
        add_leak(engine, table);
    if (profile_has(profile, METRIC_LIVE_BYTES)) {
        add_heap(engine, table);
        add_short_lived(engine, table);
        add_rss(engine, table);
    } else if (*session_get(&profile->session, "heap_unseen")) {
        summary_add(table, &topic, "%s", overview_explain_absence(profile, METRIC_LIVE_BYTES).text);
    }
}
