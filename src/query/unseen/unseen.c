#include "query/unseen/unseen.h"
#include "query/table/view.h"

void unseen_free(struct unseen *unseen)
{
    for (size_t i = 0; i < unseen->gaps.count; i++)
        free(unseen->gaps.items[i].text);
    vec_free(&unseen->gaps);
}

static unsigned aspects_of_metric(enum metric_id metric)
{
    return (metric_get(metric)->is_always_collected ? 0 : resource_of(metric)->collected) |
           resource_metric_of(metric)->aspects;
}

/* The summary is about all that was collected. */
static unsigned aspects_of_summary(const struct profile *profile)
{
    unsigned aspects = COLLECTED_CPU | ASPECT_STACKS;

    for (size_t i = 0; resources[i]; i++) {
        if (!resources[i]->summarizes_estimates &&
            !profile_has_exact(profile, resources[i]->metrics->id))
            continue;
        for (const struct resource_metric *metric = resources[i]->metrics; metric->id; metric++)
            aspects |= profile_has(profile, metric->id) ? aspects_of_metric(metric->id) : 0;
        if (profile_has(profile, resources[i]->metrics->id))
            aspects |= resources[i]->summary_aspects;
    }
    return aspects;
}

static uint32_t find_runtimes(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    uint32_t found = 0;

    if (!engine->tree.runtimes || !query_picks_threads(&engine->query.only))
        return engine->tree.runtimes;

    AUTO_FREE uint32_t *sets = call_tree_find_runtimes(&engine->tree);

    for (uint32_t id = 1; id < engine->series_nodes.count; id++)
        if ((sets[engine->series_nodes.items[id]] & ~found) &&
            query_matches_thread(&engine->query.only, catalog, query_series(engine, id)->thread))
            found |= sets[engine->series_nodes.items[id]];
    return found;
}

/* What was measured comes before what is only known to be possible. */
static void run_checks(struct gap_search *search)
{
    search->overview = overview_measure(search->engine->profile, search->engine->query.range);
    search->runtimes = find_runtimes(search->engine);
    for (int rank = 0; rank < RESOURCE_RANKS; rank++)
        for (const struct resource *const *next = resources; *next; next++)
            if ((*next)->check && (*next)->check_rank == rank &&
                (search->aspects & ((*next)->collected | (*next)->check_aspects)))
                (*next)->check(search);
    unseen_check_stacks(search);
    unseen_check_runtimes(search);
    unseen_check_recording(search);
}

void unseen_find(struct unseen *unseen, const struct query_engine *engine, const struct view *view)
{
    enum metric_id metric = engine->query.metric;
    struct gap_search search = {.engine = engine,
                                .aspects = view->is_about_all
                                               ? aspects_of_summary(engine->profile)
                                               : aspects_of_metric(metric) | view->aspects |
                                                     (view->has_no_stacks ? 0 : ASPECT_STACKS),
                                .is_of_query = true,
                                .is_for_summary = view->is_about_all,
                                .unseen = unseen};

    unseen_free(unseen);
    if (!view->is_about_all && overview_lacks(engine->profile, metric))
        unseen_add(&search, GAP_EVIDENT, "%s",
                   overview_explain_absence(engine->profile, metric).text);
    else
        run_checks(&search);
}

static bool has_text(const struct unseen *unseen, const char *text)
{
    for (size_t i = 0; i < unseen->gaps.count; i++)
        if (!strcmp(unseen->gaps.items[i].text, text))
            return true;
    return false;
}

void unseen_add_old_side(struct unseen *unseen, const struct query_engine *old,
                         const struct view *view)
{
    struct unseen older = {0};
    struct unseen both = {0};
    struct gap_search search = {.unseen = &both};

    unseen_find(&older, old, view);
    vec_for_each (const struct gap, gap, &unseen->gaps)
        unseen_add(&search, gap->weight, "%s%s",
                   has_text(&older, gap->text) ? "" : "New side: ", gap->text);
    vec_for_each (const struct gap, gap, &older.gaps) {
        /* The header is about the new side alone. */
        if (!has_text(unseen, gap->text))
            unseen_add(&search, gap->weight == GAP_EVIDENT ? GAP_HIDDEN : gap->weight,
                       "Old side: %s", gap->text);
    }
    unseen_free(&older);
    unseen_free(unseen);
    *unseen = both;
}

static bool has_weight(const struct unseen *unseen, enum gap_weight weight)
{
    for (size_t i = 0; i < unseen->gaps.count; i++)
        if (unseen->gaps.items[i].weight == weight)
            return true;
    return false;
}

bool unseen_is_blind(const struct unseen *unseen)
{
    return has_weight(unseen, GAP_HIDDEN) || has_weight(unseen, GAP_EVIDENT);
}

/* Whether those aspects have a gap of either weight. */
static bool has_gap(const struct query_engine *engine, unsigned aspects, enum gap_weight weight,
                    enum gap_weight other)
{
    struct unseen unseen = {0};

    run_checks(&(struct gap_search){.engine = engine, .aspects = aspects, .unseen = &unseen});

    bool result = has_weight(&unseen, weight) || has_weight(&unseen, other);

    unseen_free(&unseen);
    return result;
}

bool unseen_is_blind_to(const struct query_engine *engine, unsigned aspects)
{
    return has_gap(engine, aspects, GAP_HIDDEN, GAP_EVIDENT);
}

bool unseen_hides_some(const struct query_engine *engine, unsigned aspects)
{
    return has_gap(engine, aspects, GAP_HIDDEN, GAP_HIDDEN);
}
