/* Gaps in the stacks of any metric: those that were cut short, and those that were folded. */
#include "query/unseen/gap.h"

static int64_t weigh_root(const struct query_engine *engine, const char *marker)
{
    const struct call_tree *tree = &engine->tree;
    int64_t sum = 0;

    for (uint32_t node = tree->links.items[0].first_child; node;
         node = tree->links.items[node].next_sibling)
        if (!strcmp(call_tree_name_at(tree, node), marker))
            cells_add_to(&sum, query_bulks(engine)[node]);
    return sum;
}

static void check_truncation(const struct gap_search *search)
{
    const struct overview *overview = &search->overview;
    int64_t cut = weigh_root(search->engine, MARKER_TRUNCATED);
    int64_t all = query_bulks(search->engine)[0];
    bool is_of_time = metric_get(search->engine->query.metric)->unit == UNIT_NS;

    if ((search->aspects & COLLECTED_CPU) && overview_has_many_truncated(overview))
        unseen_add(search, GAP_BLUR, "%s of the stacks are truncated, and lack some callers.",
                   units_format_share(overview->truncated, overview->samples).text)
            ->is_in_summary = true;
    else if (is_of_time ? unseen_is_notable(cut, all) : cut > all / GAP_NOTABLE_FRACTION)
        unseen_add(search, GAP_BLUR, "%s: %s is in stacks that lack some callers.",
                   metric_get(search->engine->query.metric)->title,
                   units_format_share(cut, all).text);
}

static void check_folding(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct catalog *catalog = &engine->profile->catalog;
    bool is_filtered = query_is_filtered(&engine->query.only);
    const i64_vec *values = metric_get(engine->query.metric)->is_balance ? &engine->balances.values
                                                                         : &engine->sums.values;
    uint32_t other = 0;
    int64_t folded = 0;

    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MODULE) && !other; id++)
        if (catalog_is_marker(catalog, catalog_module(catalog, id), MARKER_OTHER))
            other = id;
    for (uint32_t id = 1; other && id < values->count; id++)
        if (catalog_frame(catalog, engine->sums.frames.items[id])->module == other &&
            query_counts(engine, id, engine->query.metric))
            cells_add_to(&folded, cells_magnitude(values->items[id]));
    if (folded && (is_filtered || (search->aspects & ASPECT_STACKS)))
        unseen_add(search, is_filtered ? GAP_HIDDEN : GAP_BLUR,
                   "%s is in stacks that were folded into " MARKER_OTHER "%s; raise --max-memory.",
                   units_format(metric_get(engine->query.metric)->unit, folded).text,
                   is_filtered ? ", where no filter can look" : "");
}

void unseen_check_stacks(const struct gap_search *search)
{
    if (search->aspects & ASPECT_STACKS)
        check_truncation(search);
    if (search->is_of_query)
        check_folding(search);
}
