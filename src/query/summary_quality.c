/* The summary's sentences on the data itself: what is missing, and how to get it. */
#include "query/summary.h"

#include "base/text.h"
#include "query/overview.h"

enum {
    NOTABLE_UNSEEN_BYTES = 1 << 20, /* the loader reads less */
};

static bool is_material(int64_t part, int64_t whole)
{
    return part && part >= whole / 100;
}

static const char *remedy(int64_t part, int64_t whole, const char *text)
{
    return is_material(part, whole) ? text : "";
}

struct gaps {
    int64_t cpu_ns;
    int64_t unsampled_ns;
    int64_t unnamed_ns;
    const struct module_def *worst; /* the module with the most unnamed time */
};

static struct gaps find_gaps(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    int64_t *unnamed = memory_zeroed(catalog_count(catalog, TABLE_MODULE), sizeof *unnamed);
    int64_t *by_frame = memory_zeroed(engine->tree.frames.count + 1, sizeof *by_frame);
    struct gaps gaps = {0};
    uint32_t worst = 0;

    for (uint32_t id = 1; id < engine->series_values.count; id++) {
        int64_t *sum = &by_frame[engine->sums.frames.items[id]];

        *sum = cells_add(*sum, summary_cpu_ns(engine, id));
    }
    for (uint32_t id = 1; id < engine->tree.frames.count; id++) {
        int64_t time_ns = by_frame[id];
        const struct frame_def *frame = catalog_frame(catalog, id);
        const struct module_def *module = catalog_module(catalog, frame->module);

        gaps.cpu_ns = cells_add(gaps.cpu_ns, time_ns);
        if (!time_ns || frame->rank >= RANK_NAME)
            continue;
        if (module->kind != MODULE_KIND_MARKER) {
            gaps.unnamed_ns = cells_add(gaps.unnamed_ns, time_ns);
            unnamed[frame->module] = cells_add(unnamed[frame->module], time_ns);
            worst = unnamed[frame->module] > unnamed[worst] ? frame->module : worst;
        } else if (!strcmp(catalog_string(catalog, module->path), "[unsampled]")) {
            gaps.unsampled_ns = cells_add(gaps.unsampled_ns, time_ns);
        }
    }
    gaps.worst = catalog_module(catalog, worst);
    free(by_frame);
    free(unnamed);
    return gaps;
}

static void add_unnamed(const struct catalog *catalog, struct table *table, struct gaps gaps)
{
    char *advice = memory_format(
        "; most is in %s, so %s", text_base_name(catalog_string(catalog, gaps.worst->path)),
        gaps.worst->kind == MODULE_KIND_ANONYMOUS
            ? "have the runtime write a perf map (node: --perf-basic-prof)"
            : "install its debug package, or use --symbols or DEBUGINFOD_URLS");

    summary_add(table, SUMMARY_QUALITY, "%s of the CPU time is in code without a name%s.",
                units_format_share(gaps.unnamed_ns, gaps.cpu_ns).text,
                remedy(gaps.unnamed_ns, gaps.cpu_ns, advice));
    free(advice);
}

static void add_memory_gaps(const struct overview *overview, struct table *table)
{
    if (overview->dropped)
        summary_add(
            table, SUMMARY_QUALITY,
            "%s hook events were dropped, so figures for memory, I/O, locks and calls can be low; "
            "raise --buffer, or use --exact.",
            units_format(UNIT_COUNT, overview->dropped).text);
    if (overview->estimated)
        summary_add(table, SUMMARY_QUALITY,
                    "Heap figures with ~ are estimates: %s allocations got no stack of their own; "
                    "--exact takes them all.",
                    units_format(UNIT_COUNT, overview->estimated).text);
}

static void add_hook_gaps(const struct query_engine *engine, struct table *table)
{
    int64_t borrowed = profile_count(engine->profile, METRIC_IO_ESTIMATED, engine->query.range);
    int64_t unseen = query_sum_kept(engine, METRIC_IO_UNATTRIBUTED);

    if (session_is_attached_late(&engine->profile->session))
        summary_add(table, SUMMARY_QUALITY,
                    "The hooks came to a running process, so blocks allocated, descriptors opened "
                    "and locks taken before then are unknown.");
    if (borrowed)
        summary_add(table, SUMMARY_QUALITY,
                    "I/O by stack is an estimate: %s quick calls borrowed that of a like one.",
                    units_format(UNIT_COUNT, borrowed).text);
    if (profile_count(engine->profile, METRIC_LOCK_ESTIMATED, engine->query.range))
        summary_add(table, SUMMARY_QUALITY,
                    "Holds with ~ are estimates: a very busy lock has only some of them timed.");
    if (unseen > NOTABLE_UNSEEN_BYTES &&
        is_material(unseen, query_sum_kept(engine, METRIC_IO_BYTES)))
        summary_add(
            table, SUMMARY_QUALITY,
            "%s of I/O is unattributed: raw system calls moved it, or programs without hooks.",
            units_format(UNIT_BYTES, unseen).text);
}

void summary_add_quality(const struct query_engine *engine, struct table *table)
{
    struct overview overview = overview_measure(engine->profile, engine->query.range);
    int64_t all = cells_add(overview.samples, overview.lost);
    struct gaps gaps = find_gaps(engine);

    add_memory_gaps(&overview, table);
    add_hook_gaps(engine, table);
    if (!all && !gaps.cpu_ns)
        return;
    summary_add(table, SUMMARY_QUALITY, "%s of %s samples were lost%s.",
                units_format_share(overview.lost, all).text, units_format(UNIT_COUNT, all).text,
                remedy(overview.lost, all, "; lower the rate with -F, or raise `ulimit -l`"));
    summary_add(table, SUMMARY_QUALITY, "%s of the stacks are truncated%s.",
                units_format_share(overview.truncated, overview.samples).text,
                remedy(overview.truncated, overview.samples,
                       "; code needs unwind tables or frame pointers, and a very deep stack "
                       "needs --backend ptrace"));
    add_unnamed(&engine->profile->catalog, table, gaps);
    if (is_material(gaps.unsampled_ns, gaps.cpu_ns))
        summary_add(table, SUMMARY_QUALITY, "%s of the CPU time has no stack; %s.",
                    units_format_share(gaps.unsampled_ns, gaps.cpu_ns).text,
                    overview.uncovered_threads
                        ? "some threads can't be sampled, and the notices say why"
                        : "a higher rate with -F catches more of such brief work");
}
