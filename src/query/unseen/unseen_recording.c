/* Gaps that follow from how the recording was made, and from what the target is. */
#include "query/unseen/gap.h"

enum {
    NOTABLE_FRACTION = 20,
};

static unsigned find_collectors(unsigned aspects)
{
    return (aspects & ASPECT_WAITS ? COLLECTED_WALL : 0) |
           (aspects & ASPECT_MEMORY ? COLLECTED_HEAP : 0) |
           (aspects & ASPECT_IO ? COLLECTED_IO : 0) |
           (aspects & ASPECT_LOCKS ? COLLECTED_LOCKS : 0) |
           (aspects & ASPECT_CALLS ? COLLECTED_CALLS : 0);
}

/* Leaks are looked for in the time since the last break. */
static void check_times(const struct inquiry *inquiry)
{
    const struct profile *profile = inquiry->engine->profile;
    const struct overview *overview = &inquiry->overview;
    enum gap_weight weight = inquiry->aspects & ASPECT_LEAKS ? GAP_BLUR : GAP_EVIDENT;
    bool is_of_held = inquiry->aspects & ASPECT_HELD;
    int64_t paused_ns = is_of_held ? profile_count_before(profile, METRIC_PAUSED_TIME,
                                                          inquiry->engine->query.range.to_ns)
                                   : overview->paused_ns;

    if (profile->is_cut && overview->covered.to_ns == profile->seen_end_ns)
        unseen_add(inquiry, GAP_BLUR,
                   "The recording was cut short or still runs, so its end is missing.");
    if (paused_ns)
        unseen_add(inquiry,
                   paused_ns == overview->paused_ns || weight == GAP_BLUR ? weight : GAP_HIDDEN,
                   "Collection was paused for %s%s.", units_format(UNIT_NS, paused_ns).text,
                   is_of_held ? ", and what was acquired then is not seen" : "");
    if ((inquiry->aspects & ASPECT_OF_HOOKS) &&
        overview->unhooked_ns >= OVERVIEW_NOTABLE_UNHOOKED_NS)
        unseen_add(inquiry, weight, "The hooks were off for %s of this range.",
                   units_format(UNIT_NS, overview->unhooked_ns).text);
}

/* A leak that goes on shows all the same. */
static void check_late_attach(const struct inquiry *inquiry)
{
    unsigned aspects = inquiry->aspects;
    const char *missing =
        inquiry->is_for_summary  ? "blocks allocated, descriptors opened and locks taken"
        : aspects & ASPECT_LOCKS ? "locks taken and waits begun"
        : aspects & ASPECT_CALLS ? "functions entered"
                                 : "blocks allocated, mappings made and descriptors opened";

    if (session_is_attached_late(&inquiry->engine->profile->session) &&
        (aspects & (ASPECT_HELD | ASPECT_LOCKS | ASPECT_CALLS)))
        unseen_add(inquiry, aspects & ASPECT_LEAKS ? GAP_BLUR : GAP_EVIDENT,
                   "The hooks came to a running process, so %s before then are unknown.", missing);
}

static void check_processes(const struct inquiry *inquiry)
{
    const struct session *session = &inquiry->engine->profile->session;
    const char *hooks = session_why_missed(session, COLLECTED_LOCKS);
    const char *heap = session_why_missed(session, COLLECTED_HEAP);
    const char *libraries = session_get(session, "libraries_missed");
    const char *releases = session_get(session, "releases_missed");

    if ((inquiry->aspects & ASPECT_OF_HOOKS) && *hooks)
        unseen_add(inquiry, GAP_HIDDEN, "Not every process is seen: %.400s.", hooks);
    if ((inquiry->aspects & ASPECT_HEAP) && *heap && strcmp(heap, hooks) != 0)
        unseen_add(inquiry, GAP_HIDDEN, "Not every heap is seen: %.400s.", heap);
    if ((inquiry->aspects & ASPECT_OF_HOOKS) && *libraries)
        unseen_add(inquiry, GAP_HIDDEN, "Not every call is seen: %.400s.", libraries);
    if ((inquiry->aspects & ASPECT_HELD) && (inquiry->aspects & ASPECT_HEAP) && *releases)
        unseen_add(inquiry, GAP_HIDDEN, "Not every held block is seen: %.400s.", releases);
}

/* What was asked for, and is missing altogether. */
static void check_absences(const struct inquiry *inquiry)
{
    static const enum metric_id metrics[] = {METRIC_LIVE_BYTES, METRIC_IO_TIME, METRIC_LOCK_WAIT};
    const struct profile *profile = inquiry->engine->profile;

    for (size_t i = 0; i < ARRAY_COUNT(metrics); i++)
        if (overview_lacks(profile, metrics[i]) && *overview_why_unseen(profile, metrics[i]))
            unseen_add(inquiry, GAP_HIDDEN, "%s",
                       overview_explain_absence(profile, metrics[i]).text)
                ->is_in_summary = metric_is_of_heap(metrics[i]);
}

void unseen_check_recording(const struct inquiry *inquiry)
{
    const struct query_engine *engine = inquiry->engine;
    const struct profile *profile = engine->profile;
    int64_t dropped = inquiry->aspects & (ASPECT_HELD | ASPECT_DEADLOCKS)
                          ? inquiry->overview.dropped
                          : profile_count(profile, METRIC_DROPPED, engine->query.range);

    check_processes(inquiry);
    if (inquiry->is_for_summary)
        check_absences(inquiry);
    if (profile->session.typed.partly_collected & find_collectors(inquiry->aspects))
        unseen_add(inquiry, GAP_HIDDEN,
                   "The merged recordings were made with different -c, so some may be missing "
                   "here.");
    check_late_attach(inquiry);
    if (dropped && (inquiry->aspects & ASPECT_OF_HOOKS))
        unseen_add(inquiry, GAP_EVIDENT,
                   "%s hook events were dropped, so figures for memory, I/O, locks and calls can "
                   "be low; raise --buffer, or use --exact.",
                   units_format(UNIT_COUNT, dropped).text);
    check_times(inquiry);
}

/* Returns the set of those that a notable part of the query's amount passes through. */
static uint32_t find_busy_runtimes(const struct inquiry *inquiry)
{
    const struct query_engine *engine = inquiry->engine;
    uint32_t *sets = runtimes_by_node(&engine->runtimes, &engine->tree);
    double sums[RUNTIME_COUNT] = {0};
    double all = 0;
    uint32_t busy = 0;

    for (size_t node = 1; node < engine->node_self.count; node++) {
        double amount = (double)cells_magnitude(engine->node_self.items[node]);

        all += amount;
        for (uint32_t set = amount ? sets[node] : 0; set; set &= set - 1)
            sums[__builtin_ctz(set)] += amount;
    }
    for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
        busy |= sums[id] * NOTABLE_FRACTION > all ? 1U << id : 0;
    free(sets);
    return busy;
}

void unseen_check_runtimes(const struct inquiry *inquiry)
{
    static const unsigned aspects[RUNTIME_SECRET_COUNT] = {
        [RUNTIME_HIDES_FRAMES] = ASPECT_STACKS, [RUNTIME_HIDES_WAITS] = ASPECT_WAITS,
        [RUNTIME_HIDES_HEAP] = ASPECT_HEAP,     [RUNTIME_HIDES_IO] = ASPECT_IO,
        [RUNTIME_HIDES_LOCKS] = ASPECT_LOCKS,   [RUNTIME_HIDES_CYCLES] = ASPECT_DEADLOCKS};

    for (enum runtime_secret secret = RUNTIME_SECRET_COUNT; secret--;) {
        if (!inquiry->runtimes || !(inquiry->aspects & aspects[secret]))
            continue;

        uint32_t set =
            secret == RUNTIME_HIDES_FRAMES ? find_busy_runtimes(inquiry) : inquiry->runtimes;

        for (enum runtime_id id = 0; id < RUNTIME_COUNT; id++)
            if ((set >> id & 1) && runtime_get(id)->hides[secret])
                unseen_add(inquiry, GAP_HIDDEN, "%s", runtime_get(id)->hides[secret]);
    }
}
