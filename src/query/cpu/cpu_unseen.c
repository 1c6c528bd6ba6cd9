/* Gaps in samples: time that the kernel counted, and that has no name or no caller. A view states
 * the notable ones, and the summary all, with how to close them. */
#include "query/unseen/gap.h"

#include "base/text.h"
#include "query/cpu/parts.h"
#include "query/table/summary.h"

/* The CPU time that can't be laid to a named function. */
struct cpu_gaps {
    int64_t cpu_ns;
    int64_t unnamed_ns;
    int64_t unsampled_ns;
    int64_t callerless_ns; /* in the kernel, with no stack */
    int64_t unsplit_ns;    /* of all these, that which isn't even split into functions */
    uint32_t worst;        /* the catalog's module with the most unnamed time */
};

static void add_nameless(const struct query_engine *engine, uint32_t series, struct cpu_gaps *gaps,
                         int64_t *by_module)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct frame_def *frame = catalog_frame(catalog, engine->sums.frames.items[series]);
    const struct module_def *module = catalog_module(catalog, frame->module);
    bool has_caller = catalog_stack(catalog, query_series(engine, series)->stack)->parent;
    int64_t time_ns = query_cpu_ns(engine, series);

    if (module->kind != MODULE_KIND_MARKER) {
        cells_add_to(&gaps->unnamed_ns, time_ns);
        cells_add_to(&by_module[frame->module], time_ns);
        if (by_module[frame->module] > by_module[gaps->worst])
            gaps->worst = frame->module;
    } else if (catalog_is_marker(catalog, module, "[unsampled]")) {
        cells_add_to(&gaps->unsampled_ns, time_ns);
    } else if (catalog_is_marker(catalog, module, "[kernel]") && !has_caller) {
        cells_add_to(&gaps->callerless_ns, time_ns);
    } else if (catalog_is_marker(catalog, module, "[kernel]") ||
               catalog_is_marker(catalog, module, "[dprof]")) {
        return;
    }
    if (frame->rank < RANK_RANGE && module->kind != MODULE_KIND_KERNEL)
        cells_add_to(&gaps->unsplit_ns, time_ns);
}

/* The last query must be for CPU time or wall time. */
static struct cpu_gaps measure_gaps(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    AUTO_FREE int64_t *by_module =
        memory_zeroed(catalog_count(catalog, TABLE_MODULE), sizeof *by_module);
    struct cpu_gaps gaps = {0};

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        int64_t time_ns = query_cpu_ns(engine, id);

        if (!time_ns || !engine->sums.frames.items[id])
            continue;
        cells_add_to(&gaps.cpu_ns, time_ns);
        if (catalog_frame(catalog, engine->sums.frames.items[id])->rank < RANK_NAME)
            add_nameless(engine, id, &gaps, by_module);
    }
    return gaps;
}

int64_t cpu_measure_unsplit_ns(const struct query_engine *engine)
{
    return measure_gaps(engine).unsplit_ns;
}

/* The runtime with a JIT whose threads spent most time in code that has no file. */
static enum runtime_id find_jit(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    AUTO_FREE uint32_t *sets = call_tree_find_runtimes(&engine->tree);
    struct map set_of_pid = {0};
    int64_t sums[RUNTIME_MAX] = {0};
    enum runtime_id most = RUNTIME_NONE;

    /* Unwinding can stop at such code, so the process's other stacks tell. */
    for (uint32_t id = 1; engine->tree.runtimes && id < engine->series_nodes.count; id++) {
        uint64_t key = catalog_thread(catalog, query_series(engine, id)->thread)->pid + 1ULL;

        if (sets[engine->series_nodes.items[id]])
            map_put(&set_of_pid, key,
                    map_get(&set_of_pid, key) | sets[engine->series_nodes.items[id]]);
    }
    for (uint32_t id = 1; set_of_pid.count && id < engine->series_nodes.count; id++) {
        const struct frame_def *leaf = catalog_frame(catalog, engine->sums.frames.items[id]);
        uint64_t key = catalog_thread(catalog, query_series(engine, id)->thread)->pid + 1ULL;

        if (leaf->rank >= RANK_NAME ||
            catalog_module(catalog, leaf->module)->kind != MODULE_KIND_ANONYMOUS)
            continue;
        for (enum runtime_id runtime = 0; runtime < RUNTIME_MAX; runtime++)
            if ((map_get(&set_of_pid, key) >> runtime & 1) && runtime_get(runtime)->perf_map_advice)
                cells_add_to(&sums[runtime], query_cpu_ns(engine, id));
    }
    for (enum runtime_id runtime = 0; runtime < RUNTIME_MAX; runtime++)
        most = sums[runtime] > sums[most] ? runtime : most;
    map_free(&set_of_pid);
    return most;
}

/* A sentence, with a remedy if it is 1% or more. The caller frees it, as for the next. */
static char *describe_unnamed(const struct query_engine *engine, const struct cpu_gaps *gaps)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct module_def *worst = catalog_module(catalog, gaps->worst);
    struct label share = units_format_share(gaps->unnamed_ns, gaps->cpu_ns);

    if (!gaps->unnamed_ns || gaps->unnamed_ns < gaps->cpu_ns / 100)
        return memory_format("%s of the CPU time is in code without a name.", share.text);
    return memory_format("%s of the CPU time is in code without a name; most is in %.200s, so %s.",
                         share.text, text_base_name(catalog_string(catalog, worst->path)),
                         worst->kind == MODULE_KIND_ANONYMOUS
                             ? runtime_advise_perf_map(find_jit(engine))
                             : "install its debug package, or use --symbols or DEBUGINFOD_URLS");
}

static char *describe_unsampled(const struct query_engine *engine, const struct cpu_gaps *gaps)
{
    return memory_format(
        "%s of the CPU time has no stack; %s.",
        units_format_share(gaps->unsampled_ns, gaps->cpu_ns).text,
        profile_level(engine->profile, METRIC_UNCOVERED_THREADS, engine->query.range.to_ns)
            ? "some threads can't be sampled, and the notices say why"
            : "a higher rate with -F catches more of such brief work");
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
    struct cpu_gaps gaps = measure_gaps(engine);

    if (unseen_is_notable(gaps.unnamed_ns, gaps.cpu_ns))
        add_figure(search, gaps.unnamed_ns, gaps.cpu_ns, describe_unnamed(engine, &gaps));
    if (unseen_is_notable(gaps.unsampled_ns, gaps.cpu_ns))
        add_figure(search, gaps.unsampled_ns, gaps.cpu_ns, describe_unsampled(engine, &gaps));
    if (unseen_is_notable(gaps.callerless_ns, gaps.cpu_ns))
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

void cpu_find_gaps(const struct gap_search *search)
{
    check_losses(search);
    check_children(search);
    if (search->aspects & ASPECT_STACKS) {
        check_names(search);
        check_generated_code(search);
    }
}

static bool is_material(int64_t part, int64_t whole)
{
    return part && part >= whole / 100;
}

static const char *remedy(int64_t part, int64_t whole, const char *text)
{
    return is_material(part, whole) ? text : "";
}

void cpu_summarize_quality(const struct query_engine *engine, struct table *table)
{
    struct overview overview = overview_measure(engine->profile, engine->query.range);
    int64_t all = cells_add(overview.samples, overview.lost);
    struct cpu_gaps gaps = measure_gaps(engine);

    if (!all && !gaps.cpu_ns)
        return;
    if (all)
        summary_add(table, &summary_quality, "%s of %s samples were lost%s.",
                    units_format_share(overview.lost, all).text, units_format(UNIT_COUNT, all).text,
                    remedy(overview.lost, all, "; lower the rate with -F, or raise `ulimit -l`"));
    if (overview.samples)
        summary_add(
            table, &summary_quality, "%s of the stacks are truncated%s.",
            units_format_share(overview.truncated, overview.samples).text,
            remedy(overview.truncated, overview.samples,
                   session_used_ptrace(&engine->profile->session)
                       ? "; code needs unwind tables or frame pointers"
                       : "; code needs unwind tables or frame pointers, and a very deep stack "
                         "needs --backend ptrace"));
    summary_add(table, &summary_quality, "%s",
                table_keep_text(table, describe_unnamed(engine, &gaps)));
    if (is_material(gaps.unsampled_ns, gaps.cpu_ns))
        summary_add(table, &summary_quality, "%s",
                    table_keep_text(table, describe_unsampled(engine, &gaps)));
    /* Errors of the method itself, which no figure in a recording shows. */
    if (session_used_ptrace(&engine->profile->session))
        summary_add(table, &summary_quality,
                    "ptrace is coarser than perf: shares of long bursts, or of work in step with "
                    "the kernel's tick, can be a tenth off; a brief process whose parent ends "
                    "first can be missed; and a library that is replaced at once can be misnamed.");
}
