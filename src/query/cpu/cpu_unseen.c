/* Gaps in samples: time that the kernel counted, and that has no name or no caller. */
#include "query/unseen/gap.h"

#include "query/cpu/cpu.h"
#include "query/cpu/cpu_gaps.h"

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

    if (unseen_is_notable(gaps.unnamed_ns, gaps.cpu_ns))
        add_figure(search, gaps.unnamed_ns, gaps.cpu_ns, cpu_gaps_describe_unnamed(engine, &gaps));
    if (unseen_is_notable(gaps.unsampled_ns, gaps.cpu_ns))
        add_figure(search, gaps.unsampled_ns, gaps.cpu_ns,
                   cpu_gaps_describe_unsampled(engine, &gaps));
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
