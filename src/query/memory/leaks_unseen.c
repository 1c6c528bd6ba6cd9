/* What the suspects and a scan leave open, and how to read them. */
#include "query/unseen/gap.h"

#include "query/memory/leaks/leaks.h"
#include "query/memory/parts.h"

enum {
    NOTABLE_FRACTION = 4, /* of the growth of RSS */
};

static void check_unexplained(const struct gap_search *search, const struct leaks *leaks)
{
    const struct call_tree *tree = &search->engine->tree;
    int64_t bytes = leaks->unexplained;
    struct label amount = units_format(UNIT_BYTES, cells_magnitude(bytes));

    if (!leaks_is_notable(leaks, cells_magnitude(bytes)) ||
        cells_magnitude(bytes) < leaks->rss_growth / NOTABLE_FRACTION)
        return;
    if (bytes < 0 && bytes != leaks->rss_growth)
        unseen_add(search, GAP_NOTE,
                   "%s grew by %s less than the suspects: they haven't touched all their memory, "
                   "they reused freed memory, or something else shrank.",
                   overview_name_resident(search->engine), amount.text);
    else if (bytes > 0 && leaks->warm_up.growth > bytes / 2)
        unseen_add(search, GAP_NOTE,
                   "Most of the %s without a suspect is the warm-up of %.60s, which has ended.",
                   amount.text, call_tree_name_at(tree, leaks->warm_up.site));
    else if (bytes > 0)
        unseen_add(search, GAP_HIDDEN, "No suspect explains %s of the growth of %s%s.", amount.text,
                   overview_name_resident(search->engine),
                   leaks->file_growth > bytes / 2 ? "; most of that is files or shared memory"
                                                  : "; the RSS view shows what memory is made of");
}

static void check_suspects(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    AUTO_FREE u32_vec ids = {0};
    struct leaks leaks = leaks_find(engine, &ids);
    struct time_range range = leaks.window.range;
    bool has_touched = false;
    bool has_unscanned = false;

    vec_for_each (const struct live_sum, sum, &leaks.suspects) {
        has_touched |= sum->kind == LIVE_TOUCHED;
        has_unscanned |= sum->kind == LIVE_HEAP && !sum->is_scanned;
    }
    if (has_unscanned && !search->is_for_summary &&
        !*session_get(&engine->profile->session, "scan_missed"))
        unseen_add(
            search, GAP_NOTE,
            live_sums_have_scan(engine)
                ? "Some suspects are newer than the scan; R scans again."
                : "Growth need not be a leak. A scan, with R or --scan, finds what is lost.");
    if (leaks.has_rss && !search->is_for_summary && leak_window_is_long_enough(leaks.window))
        unseen_add(search, GAP_NOTE, "%s %s by %s from %.1f s to %.1f s.%s",
                   overview_name_resident(engine), leaks.rss_growth < 0 ? "fell" : "grew",
                   units_format(UNIT_BYTES, cells_magnitude(leaks.rss_growth)).text,
                   (double)range.from_ns / NS_PER_S, (double)range.to_ns / NS_PER_S,
                   has_touched ? " The code that first touches a page need not be what keeps it."
                               : "");
    if (leaks.has_rss && !(search->is_for_summary && leaks.unexplained < 2 * leaks.warm_up.growth))
        check_unexplained(search, &leaks);
    vec_free(&leaks.suspects);
}

static void check_scan(const struct gap_search *search)
{
    const struct profile *profile = search->engine->profile;
    const char *missed = session_get(&profile->session, "scan_missed");
    const char *result = session_get(&profile->session, "scan");
    bool has_scan = live_sums_have_scan(search->engine);

    if (*missed)
        unseen_add(search, GAP_HIDDEN, "%s: %.400s.",
                   has_scan ? "The scan missed something" : "The scan failed", missed);
    if (search->is_for_summary)
        return;
    if (!strcmp(session_get(&profile->session, "scanning"), "on") && !profile->is_complete)
        unseen_add(search, GAP_NOTE, "A scan is under way.");
    else if (has_scan && *result)
        unseen_add(search, GAP_NOTE, "%.400s.", result);
}

void leaks_find_gaps(const struct gap_search *search)
{
    const struct profile *profile = search->engine->profile;
    const char *faults = session_get(&profile->session, "faults_missed");
    bool is_of_leaks = search->aspects & ASPECT_LEAKS;

    if (search->aspects & (ASPECT_LEAKS | ASPECT_SCAN))
        check_scan(search);
    if (is_of_leaks)
        check_suspects(search);
    if (!is_of_leaks && !search->is_for_summary && search->engine->query.metric == METRIC_RSS &&
        !strcmp(overview_name_resident(search->engine), "PSS"))
        unseen_add(
            search, GAP_NOTE,
            "The total counts a shared page once, as PSS does. Rows count it for each process.");
    if (*faults && (search->aspects & ASPECT_RESIDENT) && !search->is_for_summary)
        unseen_add(search, is_of_leaks ? GAP_BLUR : GAP_HIDDEN,
                   "Page faults were not %ssampled, so who touched the pages is unknown: %.200s.",
                   profile_has(profile, METRIC_PAGE_FAULTS) ? "all " : "", faults);
    if (is_of_leaks && !search->is_for_summary && !profile_has(profile, METRIC_LIVE_BYTES))
        unseen_add(search, GAP_BLUR, "Only pages are seen, and no blocks or descriptors. %s",
                   overview_explain_absence(profile, METRIC_LIVE_BYTES).text);
}
