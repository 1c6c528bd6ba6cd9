/* Gaps in samples and stacks: time that the kernel counted, and that has no name or no caller. */
#include "query/unseen/gap.h"

#include "base/clock.h"
#include "query/cpu/cpu_gaps.h"

enum {
    NOTABLE_FRACTION = 20,
    UNACCOUNTED_FRACTION = 5,
    NOTABLE_TRUNCATED_COUNT = 5,
};

/* Less than this comes and goes with the start of any program. */
#define NOTABLE_NS ((int64_t)(50 * NS_PER_MS))
#define UNACCOUNTED_NS ((double)NS_PER_S)

static bool is_notable(int64_t part_ns, int64_t whole_ns)
{
    return part_ns >= NOTABLE_NS && part_ns >= whole_ns / NOTABLE_FRACTION;
}

static void add_figure(const struct gap_search *search, int64_t part_ns, int64_t whole_ns,
                       char *text)
{
    unseen_add(search, part_ns > whole_ns / 2 ? GAP_HIDDEN : GAP_BLUR, "%s", text)->is_in_summary =
        true;
    free(text);
}

static bool has_kernel_stacks(const struct catalog *catalog)
{
    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MODULE); id++)
        if (catalog_module(catalog, id)->kind == MODULE_KIND_KERNEL)
            return true;
    return false;
}

static const char *explain_callerless(const struct profile *profile)
{
    if (session_used_ptrace(&profile->session))
        return "ptrace finds no page faults and few brief calls, so use perf events if you can";
    return has_kernel_stacks(&profile->catalog)
               ? "no sample can be taken in the end of an exit, or in parts of a context switch"
               : "run dprof as root, or use --backend ptrace";
}

static void check_names(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    struct cpu_gaps gaps = cpu_gaps_measure(engine);

    if (is_notable(gaps.unnamed_ns, gaps.cpu_ns))
        add_figure(search, gaps.unnamed_ns, gaps.cpu_ns, cpu_gaps_describe_unnamed(engine, &gaps));
    if (is_notable(gaps.unsampled_ns, gaps.cpu_ns))
        add_figure(search, gaps.unsampled_ns, gaps.cpu_ns,
                   cpu_gaps_describe_unsampled(engine, &gaps));
    if (is_notable(gaps.callerless_ns, gaps.cpu_ns))
        unseen_add(search, GAP_BLUR, "%s of the CPU time is in the kernel and has no caller; %s.",
                   units_format_share(gaps.callerless_ns, gaps.cpu_ns).text,
                   explain_callerless(engine->profile));
}

static void check_generated_code(const struct gap_search *search)
{
    const struct catalog *catalog = &search->engine->profile->catalog;

    if (search->engine->profile->session.typed.mode == MODE_FOLDED)
        return;
    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAME); id++) {
        const struct frame_def *frame = catalog_frame(catalog, id);

        if (frame->location &&
            catalog_module(catalog, frame->module)->kind == MODULE_KIND_ANONYMOUS) {
            unseen_add(search, GAP_NOTE,
                       "Where a JIT reuses an address, samples keep the old name until its map has "
                       "the new one.");
            return;
        }
    }
}

static int64_t weigh_node(const struct query_engine *engine, uint32_t node)
{
    return (engine->node_bulk.count ? &engine->node_bulk : &engine->node_total)->items[node];
}

static int64_t weigh_root(const struct query_engine *engine, const char *marker)
{
    const struct call_tree *tree = &engine->tree;
    int64_t sum = 0;

    for (uint32_t node = tree->links.items[0].first_child; node;
         node = tree->links.items[node].next_sibling)
        if (!strcmp(call_tree_function_name(tree, tree->nodes.items[node].function), marker))
            sum = cells_add(sum, weigh_node(engine, node));
    return sum;
}

static void check_truncation(const struct gap_search *search)
{
    const struct overview *overview = &search->overview;
    int64_t cut = weigh_root(search->engine, MARKER_TRUNCATED);
    int64_t all = weigh_node(search->engine, 0);
    bool is_of_time = metric_get(search->engine->query.metric)->unit == UNIT_NS;

    if ((search->aspects & ASPECT_CPU) && overview->truncated >= NOTABLE_TRUNCATED_COUNT &&
        overview->truncated >= overview->samples / 100)
        unseen_add(search, GAP_BLUR, "%s of the stacks are truncated, and lack some callers.",
                   units_format_share(overview->truncated, overview->samples).text)
            ->is_in_summary = true;
    else if (is_of_time ? is_notable(cut, all) : cut > all / NOTABLE_FRACTION)
        unseen_add(search, GAP_BLUR, "%s: %s is in stacks that lack some callers.",
                   metric_get(search->engine->query.metric)->title,
                   units_format_share(cut, all).text);
}

static void check_folding(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct catalog *catalog = &engine->profile->catalog;
    bool is_filtered =
        query_picks_stacks(&engine->query.only) || query_picks_threads(&engine->query.only);
    const i64_vec *values = metric_get(engine->query.metric)->is_balance ? &engine->balances.values
                                                                         : &engine->sums.values;
    uint32_t other = 0;
    int64_t folded = 0;

    for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MODULE) && !other; id++)
        if (catalog_module(catalog, id)->kind == MODULE_KIND_MARKER &&
            !strcmp(catalog_string(catalog, catalog_module(catalog, id)->path), MARKER_OTHER))
            other = id;
    for (uint32_t id = 1; other && id < values->count; id++)
        if (catalog_frame(catalog, engine->sums.frames.items[id])->module == other &&
            metric_includes(engine->query.metric, catalog_series(catalog, id)->metric))
            folded = cells_add(folded, cells_magnitude(values->items[id]));
    if (folded && (is_filtered || (search->aspects & ASPECT_STACKS)))
        unseen_add(search, is_filtered ? GAP_HIDDEN : GAP_BLUR,
                   "%s is in stacks that were folded into " MARKER_OTHER "%s; raise --max-memory.",
                   units_format(metric_get(engine->query.metric)->unit, folded).text,
                   is_filtered ? ", where no filter can look" : "");
}

/* How long the picked threads lived within the range. */
static double measure_lives(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct catalog *catalog = &engine->profile->catalog;
    struct time_range range = search->overview.covered;
    double life_ns = 0;

    for (uint32_t id = 1; id < engine->usage.threads.count; id++) {
        const struct thread_def *thread = catalog_thread(catalog, id);
        uint64_t end_ns =
            MIN(thread->facts.end_ns ? thread->facts.end_ns : UINT64_MAX, range.to_ns);

        if (thread->tid && usage_total_ns(&engine->usage.threads.items[id]) &&
            query_matches_thread(&engine->query.only, catalog, id))
            life_ns += (double)(end_ns - MIN(MAX(thread->start_ns, range.from_ns), end_ns));
    }
    return life_ns;
}

/* Merging and pauses leave no record of when each thread could be seen. */
static void check_waits(const struct gap_search *search)
{
    struct thread_usage usage = query_sum_usage(search->engine);
    int64_t all_ns = usage_total_ns(&usage);

    if (is_notable(usage.states_ns[STATE_UNKNOWN], all_ns))
        unseen_add(search, GAP_BLUR,
                   "%s of the threads' time is in waits too brief to be seen, which have no stack.",
                   units_format_share(usage.states_ns[STATE_UNKNOWN], all_ns).text);
    if (search->engine->profile->session.typed.mode == MODE_MERGED || search->overview.paused_ns)
        return;

    double life_ns = MIN(measure_lives(search), 1e18);
    double missing_ns = life_ns - (double)MAX(all_ns, 0);

    if (missing_ns >= UNACCOUNTED_NS && missing_ns * UNACCOUNTED_FRACTION >= life_ns)
        unseen_add(search, GAP_HIDDEN, "The threads lived for %s, of which %s is in no row.",
                   units_format(UNIT_NS, (int64_t)life_ns).text,
                   units_format(UNIT_NS, (int64_t)missing_ns).text);
}

static void check_losses(const struct gap_search *search)
{
    const struct overview *overview = &search->overview;

    if (overview->lost)
        unseen_add(search, GAP_EVIDENT, "%s of %s samples were lost.",
                   units_format(UNIT_COUNT, overview->lost).text,
                   units_format(UNIT_COUNT, cells_add(overview->lost, overview->samples)).text)
            ->is_in_summary = true;
    if (overview->uncovered_threads)
        unseen_add(search, GAP_EVIDENT, "%s of %s threads are not sampled; the notices say why.",
                   units_format(UNIT_COUNT, overview->uncovered_threads).text,
                   units_format(UNIT_COUNT, overview->threads).text);
}

static void check_children(const struct gap_search *search)
{
    const struct session *session = &search->engine->profile->session;
    const char *parent = session_get(session, "children_missed");
    bool has_perf = !strcmp(session_get(session, "backend"), "perf");

    if (*parent)
        unseen_add(search, has_perf ? GAP_BLUR : GAP_HIDDEN,
                   "CPU time is too low: %.100s doesn't wait for its children, so %s.", parent,
                   has_perf ? "the part of their time that no sample finds is missing"
                            : "ptrace misses most of the brief ones; use perf events if you can");
}

void unseen_check_samples(const struct gap_search *search)
{
    unsigned aspects = search->aspects;

    if (aspects & ASPECT_CPU) {
        check_losses(search);
        check_children(search);
    }
    if ((aspects & ASPECT_CPU) && (aspects & ASPECT_STACKS)) {
        check_names(search);
        check_generated_code(search);
    }
    if (aspects & ASPECT_WAITS)
        check_waits(search);
    if ((aspects & ASPECT_WAITS) && !(aspects & ASPECT_STACKS))
        unseen_add(search, GAP_NOTE,
                   "A quiet thread's wait can end 50 ms off, and a thread that lives under 10 ms "
                   "loses most of its waits.");
    if (aspects & ASPECT_STACKS)
        check_truncation(search);
    if (search->is_of_query)
        check_folding(search);
}
