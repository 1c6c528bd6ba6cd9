/* Gaps that follow from how the recording was made, and from what the target is. */
#include "query/unseen/gap.h"

/* Leaks are looked for in the time since the last break. */
static void check_times(const struct gap_search *search)
{
    const struct profile *profile = search->engine->profile;
    const struct overview *overview = &search->overview;
    enum gap_weight weight = search->aspects & ASPECT_LEAKS ? GAP_BLUR : GAP_EVIDENT;
    bool is_of_held = search->aspects & ASPECT_HELD;
    int64_t paused_ns = is_of_held ? profile_count_before(profile, METRIC_PAUSED_TIME,
                                                          search->engine->query.range.to_ns)
                                   : overview->paused_ns;

    if (profile->is_cut && overview->covered.to_ns == profile->seen_end_ns)
        unseen_add(search, GAP_BLUR,
                   "The recording was cut short or still runs, so its end is missing.");
    if (paused_ns)
        unseen_add(search,
                   paused_ns == overview->paused_ns || weight == GAP_BLUR ? weight : GAP_HIDDEN,
                   "Collection was paused for %s%s.", units_format(UNIT_NS, paused_ns).text,
                   is_of_held ? ", and what was acquired then is not seen" : "");
    if ((search->aspects & COLLECTED_BY_HOOKS) &&
        overview->unhooked_ns >= OVERVIEW_NOTABLE_UNHOOKED_NS)
        unseen_add(search, weight, "The hooks were off for %s of this range.",
                   units_format(UNIT_NS, overview->unhooked_ns).text);
}

/* A leak that goes on shows all the same. */
static void check_late_attach(const struct gap_search *search)
{
    unsigned aspects = search->aspects;
    const char *missing = NULL;

    for (size_t i = 0; resources[i]; i++)
        if (aspects & resources[i]->attach_aspects)
            missing = search->is_for_summary
                          ? "blocks allocated, descriptors opened and locks taken"
                          : resources[i]->missed_before_attach;
    if (missing && session_is_attached_late(&search->engine->profile->session))
        unseen_add(search, aspects & ASPECT_LEAKS ? GAP_BLUR : GAP_EVIDENT,
                   "The hooks were attached to a running process, so %s before then are unknown.",
                   missing);
}

static void check_processes(const struct gap_search *search)
{
    const struct session *session = &search->engine->profile->session;
    const char *hooks = session_why_missed(session, COLLECTED_LOCKS);
    const char *heap = session_why_missed(session, COLLECTED_HEAP);
    const char *libraries = session_get(session, "libraries_missed");
    const char *releases = session_get(session, "releases_missed");

    if ((search->aspects & COLLECTED_BY_HOOKS) && *hooks)
        unseen_add(search, GAP_HIDDEN, "Not every process is seen: %.400s.", hooks);
    if ((search->aspects & ASPECT_HEAP) && *heap && strcmp(heap, hooks) != 0)
        unseen_add(search, GAP_HIDDEN, "Not every heap is seen: %.400s.", heap);
    if ((search->aspects & COLLECTED_BY_HOOKS) && *libraries)
        unseen_add(search, GAP_HIDDEN, "Not every call is seen: %.400s.", libraries);
    if ((search->aspects & ASPECT_HELD) && (search->aspects & ASPECT_HEAP) && *releases)
        unseen_add(search, GAP_HIDDEN, "Not every held block is seen: %.400s.", releases);
}

/* What was asked for, and is missing altogether. */
static void check_absences(const struct gap_search *search)
{
    const struct profile *profile = search->engine->profile;

    for (size_t i = 0; resources[i]; i++) {
        enum metric_id metric = resources[i]->metrics->id;

        if (!resources[i]->absence && !profile_has_exact(profile, metric) &&
            *overview_why_unseen(profile, metric))
            unseen_add(search, GAP_HIDDEN, "%s", overview_explain_absence(profile, metric).text)
                ->is_in_summary = resources[i]->summarizes_absence;
    }
}

void unseen_check_recording(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct profile *profile = engine->profile;
    int64_t dropped = search->aspects & (ASPECT_HELD | ASPECT_DEADLOCKS)
                          ? search->overview.dropped
                          : profile_count(profile, METRIC_DROPPED, engine->query.range);

    check_processes(search);
    if (search->is_for_summary)
        check_absences(search);
    if (profile->session.typed.partly_collected & search->aspects & ~(unsigned)COLLECTED_CPU)
        unseen_add(search, GAP_HIDDEN,
                   "The merged recordings were made with different -c, so some may be missing "
                   "here.");
    check_late_attach(search);
    if (dropped && (search->aspects & COLLECTED_BY_HOOKS))
        unseen_add(search, GAP_EVIDENT,
                   "%s hook events were dropped, so figures for memory, I/O, locks and calls can "
                   "be low; raise --buffer, or use --exact.",
                   units_format(UNIT_COUNT, dropped).text);
    check_times(search);
}

/* Returns the set of those that a notable part of the query's amount passes through. */
static uint32_t find_busy_runtimes(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    AUTO_FREE uint32_t *sets = call_tree_find_runtimes(&engine->tree);
    double sums[RUNTIME_MAX] = {0};
    double all = 0;
    uint32_t busy = 0;

    for (size_t node = 1; node < engine->node_self.count; node++) {
        double amount = (double)cells_magnitude(engine->node_self.items[node]);

        all += amount;
        for (uint32_t set = amount ? sets[node] : 0; set; set &= set - 1)
            sums[__builtin_ctz(set)] += amount;
    }
    for (enum runtime_id id = 0; id < RUNTIME_MAX; id++)
        busy |= sums[id] * GAP_NOTABLE_FRACTION > all ? 1U << id : 0;
    return busy;
}

void unseen_check_runtimes(const struct gap_search *search)
{
    static const unsigned aspects[RUNTIME_GAP_COUNT] = {
        [RUNTIME_HIDES_FRAMES] = ASPECT_STACKS,  [RUNTIME_HIDES_WAITS] = COLLECTED_WALL,
        [RUNTIME_HIDES_HEAP] = ASPECT_HEAP,      [RUNTIME_HIDES_IO] = COLLECTED_IO,
        [RUNTIME_HIDES_LOCKS] = COLLECTED_LOCKS, [RUNTIME_HIDES_CYCLES] = ASPECT_DEADLOCKS};

    for (enum runtime_gap gap = RUNTIME_GAP_COUNT; gap--;) {
        if (!search->runtimes || !(search->aspects & aspects[gap]))
            continue;

        uint32_t set = gap == RUNTIME_HIDES_FRAMES ? find_busy_runtimes(search) : search->runtimes;

        for (enum runtime_id id = 0; id < RUNTIME_MAX; id++)
            if ((set >> id & 1) && runtime_get(id)->hides[gap])
                unseen_add(search, GAP_HIDDEN, "%s", runtime_get(id)->hides[gap]);
    }
}
