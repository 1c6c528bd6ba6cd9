/* Wall time, and its gaps: the time of threads that is in no wait that was seen. */
#include "query/wall/parts.h"

#include "base/clock.h"
#include "query/unseen/gap.h"

enum {
    UNACCOUNTED_FRACTION = 5,
    MANY_SWITCHES_PER_TICK = 200,
};

#define UNACCOUNTED_NS ((double)NS_PER_S)

/* How long the picked threads lived within the range. */
static double measure_lives(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct catalog *catalog = &engine->profile->catalog;
    struct time_range range = search->overview.covered;
    double life_ns = 0;

    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        const struct thread_def *thread = catalog_thread(catalog, id);

        if (thread->tid && usage_total_ns(&engine->usage.threads.items[id]) &&
            query_matches_thread(&engine->query.only, catalog, id))
            life_ns += (double)profile_life_ns(thread, range);
    }
    return life_ns;
}

static int64_t measure_placeless_ns(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    int64_t sum_ns = 0;

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);
        uint32_t leaf = catalog_stack(catalog, series->stack)->frame;

        if (series->metric == METRIC_WAIT && query_role(engine, id)->state == STATE_RUNNABLE &&
            catalog_is_marker(catalog,
                              catalog_module(catalog, catalog_frame(catalog, leaf)->module),
                              "[unsampled]"))
            cells_add_to(&sum_ns, query_kept_value(engine, id));
    }
    return sum_ns;
}

/* Merging and pauses leave no record of when each thread could be seen. */
static void check_waits(const struct gap_search *search)
{
    struct thread_usage usage = query_sum_usage(search->engine);
    int64_t all_ns = usage_total_ns(&usage);
    int64_t placeless_ns = measure_placeless_ns(search->engine);

    if (unseen_is_notable(usage.states_ns[STATE_UNKNOWN], all_ns))
        unseen_add(search, GAP_BLUR,
                   "%s of the threads' time is in waits whose reason wasn't seen%s.",
                   units_format_share(usage.states_ns[STATE_UNKNOWN], all_ns).text,
                   search->overview.lost ? ", or is CPU time whose samples were lost" : "");
    if (unseen_is_notable(placeless_ns, all_ns))
        unseen_add(search, GAP_BLUR,
                   "%s of the threads' time is in waits for a CPU whose stack wasn't seen.",
                   units_format_share(placeless_ns, all_ns).text);
    if (search->engine->profile->session.typed.mode == MODE_MERGED || search->overview.paused_ns)
        return;

    double life_ns = MIN(measure_lives(search), 1e18);
    double missing_ns = life_ns - (double)MAX(all_ns, 0);

    if (missing_ns >= UNACCOUNTED_NS && missing_ns * UNACCOUNTED_FRACTION >= life_ns)
        unseen_add(search, GAP_HIDDEN, "The threads lived for %s, of which %s is in no row.",
                   units_format(UNIT_NS, (int64_t)life_ns).text,
                   units_format(UNIT_NS, (int64_t)missing_ns).text);
}

static bool switches_often(const struct gap_search *search)
{
    int64_t most_switches = 0;

    vec_for_each (const struct thread_usage, thread, &search->engine->usage.threads)
        most_switches = MAX(most_switches, thread->switches);
    return (double)most_switches > MANY_SWITCHES_PER_TICK * unseen_count_ticks(search);
}

static void check_polling(const struct gap_search *search)
{
    if (!search->is_for_summary && switches_often(search) && unseen_is_polled(search))
        unseen_add(search, GAP_NOTE,
                   "Waits were polled, so time can shift between brief and longer ones.");
}

static void check_wakers(const struct gap_search *search)
{
    const char *lack = session_get(&search->engine->profile->session, "wakers_unseen");

    if (*lack)
        unseen_add(search, GAP_HIDDEN, "Wakers can't be seen: %.200s.", lack);
    else if (switches_often(search))
        unseen_add(search, GAP_NOTE,
                   "Wake-ups were too many to see all, so a rare wait can lack its waker, as can "
                   "one that a timer, a device or another program ends.");
    else
        unseen_add(search, GAP_NOTE,
                   "A wait that a timer, a device or another program ends has no waker here.");
}

static void check(const struct gap_search *search)
{
    check_waits(search);
    if ((search->aspects & ASPECT_WAKERS) && !search->is_for_summary)
        check_wakers(search);
    check_polling(search);
}

const struct resource resource_wall = {
    .title = "Wall",
    .collected = COLLECTED_WALL,
    .metrics = {{METRIC_WALL, .aspects = COLLECTED_CPU},
                {METRIC_WAIT_BLAME, ASPECT_WAKERS,
                 "No thread of the target woke another in this range.", .subject = "Wakers",
                 .noun = "wakers", .unseen_property = "wakers_unseen"}},
    .views = {&view_waits, &view_wakers},
    .is_always_offered = true,
    .noun = "waits",
    .absence = "Waits were not sampled",
    .needs = "to get them, collect with `-c cpu,wall`",
    .summarize = wall_summarize,
    .summary_rank = 4,
    .check = check,
    .check_rank = 2,
};
