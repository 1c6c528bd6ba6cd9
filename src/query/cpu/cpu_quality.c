/* The summary's sentences on the data itself: what is missing, and how to get it. */
#include "query/resources/summary.h"

#include "query/cpu/cpu.h"
#include "query/cpu/cpu_gaps.h"
#include "query/resources/overview.h"

static bool is_material(int64_t part, int64_t whole)
{
    return part && part >= whole / 100;
}

static const char *remedy(int64_t part, int64_t whole, const char *text)
{
    return is_material(part, whole) ? text : "";
}

/* Errors of the method itself, which no figure in a recording shows. */
static void add_method(const struct profile *profile, struct table *table)
{
    if (session_used_ptrace(&profile->session))
        summary_add(table, &summary_quality,
                    "ptrace is coarser than perf: shares of long bursts, or of work in step with "
                    "the kernel's tick, can be a tenth off; "
                    "a brief process whose parent ends first can be missed; and a library that is "
                    "replaced at once can be misnamed.");
}

void cpu_summarize_quality(const struct query_engine *engine, struct table *table)
{
    struct overview overview = overview_measure(engine->profile, engine->query.range);
    int64_t all = cells_add(overview.samples, overview.lost);
    struct cpu_gaps gaps = cpu_gaps_measure(engine);

    if (!all && !gaps.cpu_ns)
        return;
    summary_add(table, &summary_quality, "%s of %s samples were lost%s.",
                units_format_share(overview.lost, all).text, units_format(UNIT_COUNT, all).text,
                remedy(overview.lost, all, "; lower the rate with -F, or raise `ulimit -l`"));
    summary_add(table, &summary_quality, "%s of the stacks are truncated%s.",
                units_format_share(overview.truncated, overview.samples).text,
                remedy(overview.truncated, overview.samples,
                       session_used_ptrace(&engine->profile->session)
                           ? "; code needs unwind tables or frame pointers"
                           : "; code needs unwind tables or frame pointers, and a very deep stack "
                             "needs --backend ptrace"));
    summary_add(table, &summary_quality, "%s",
                table_keep_text(table, cpu_gaps_describe_unnamed(engine, &gaps)));
    if (is_material(gaps.unsampled_ns, gaps.cpu_ns))
        summary_add(table, &summary_quality, "%s",
                    table_keep_text(table, cpu_gaps_describe_unsampled(engine, &gaps)));
    add_method(engine->profile, table);
}
