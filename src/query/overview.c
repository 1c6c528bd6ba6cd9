#include "query/overview.h"

#include <stdio.h>

static int64_t sum_over(const struct profile *profile, enum metric_id metric,
                        struct time_range range)
{
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);
    int64_t sum = 0;

    if (!profile->has_metric[metric] || (first == 0 && end == profile->slices.count))
        return profile->metric_totals[metric];
    for (size_t i = first; i < end; i++)
        sum = cells_add(sum, cells_sum(&profile->slices.items[i].cells, metric, &profile->catalog));
    return sum;
}

struct overview overview_measure(const struct profile *profile, struct time_range range)
{
    return (struct overview){
        .covered = profile_covered(profile, range),
        .samples = sum_over(profile, METRIC_SAMPLES, range),
        .lost = sum_over(profile, METRIC_LOST, range),
        .truncated = sum_over(profile, METRIC_TRUNCATED, range),
        .rate_hz = profile_level(profile, METRIC_RATE, range.to_ns),
        .threads = profile_level(profile, METRIC_THREADS, range.to_ns),
        .uncovered_threads = profile_level(profile, METRIC_UNCOVERED_THREADS, range.to_ns),
    };
}

static bool is_narrowed(const struct query *query)
{
    return query->thread || query->thread_key || query->filter;
}

struct label overview_describe_samples(const struct overview *overview, const struct query *query)
{
    struct label label;

    snprintf(label.text, sizeof label.text, "%.24s sample%s%s",
             units_format(UNIT_COUNT, overview->samples).text, overview->samples == 1 ? "" : "s",
             is_narrowed(query) ? " in all" : "");
    return label;
}

const char *overview_explain_emptiness(const struct query *query)
{
    if (query->filter)
        return "No stack matches the filter in this range.";
    if (query->thread_key)
        return "This thread used no CPU time in this range.";
    return query->thread ? "No thread with that name or id used CPU time in this range."
                         : "The target used no CPU time in this range: it was idle or waiting.";
}

static char *join(char *text, char *more)
{
    char *joined = memory_format("%s%s%s", text, *text ? ", " : "", more);

    free(text);
    free(more);
    return joined;
}

char *overview_describe_flaws(const struct overview *overview)
{
    char *text = memory_copy_text("");

    if (overview->lost)
        text = join(text,
                    memory_format("%s lost (%s)", units_format(UNIT_COUNT, overview->lost).text,
                                  units_format_share(overview->lost,
                                                     cells_add(overview->lost, overview->samples))
                                      .text));
    if (overview->truncated)
        text = join(text,
                    memory_format("%s truncated",
                                  units_format_share(overview->truncated, overview->samples).text));
    if (overview->uncovered_threads)
        text = join(text, memory_format("%s of %s threads not sampled",
                                        units_format(UNIT_COUNT, overview->uncovered_threads).text,
                                        units_format(UNIT_COUNT, overview->threads).text));
    return text;
}

static double slice_amount(const struct query_engine *engine, const struct query *query,
                           const struct slice *slice)
{
    const struct profile *profile = engine->profile;
    double amount = (double)query_sum_selected(engine, &slice->cells);

    if (profile->has_metric[METRIC_LOST_TIME] && query->metric == METRIC_CPU && !is_narrowed(query))
        amount += (double)cells_sum(&slice->cells, METRIC_LOST_TIME, &profile->catalog);
    return amount;
}

void overview_chart(const struct query_engine *engine, const struct query *query,
                    struct time_range range, double *bins, size_t bin_count)
{
    const struct profile *profile = engine->profile;
    double bin_ns = (double)(range.to_ns - range.from_ns) / (double)MAX(bin_count, 1);
    double *covered_ns = memory_zeroed(bin_count, sizeof *covered_ns);
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = bin_ns > 0 ? profile_slice_at(profile, range.to_ns) : 0;

    memset(bins, 0, bin_count * sizeof *bins);
    for (size_t i = first ? first - 1 : 0; i < end; i++) {
        const struct slice *slice = &profile->slices.items[i];
        double start_ns = (double)slice->start_ns - (double)range.from_ns;
        double end_ns = (double)slice->end_ns - (double)range.from_ns;
        double rate =
            slice_amount(engine, query, slice) / (double)(slice->end_ns - slice->start_ns);

        for (size_t bin = (size_t)(MAX(start_ns, 0) / bin_ns);
             bin < bin_count && (double)bin * bin_ns < end_ns; bin++) {
            double shared_ns =
                MIN(end_ns, (double)(bin + 1) * bin_ns) - MAX(start_ns, (double)bin * bin_ns);

            bins[bin] += rate * shared_ns;
            covered_ns[bin] += shared_ns;
        }
    }
    for (size_t bin = 0; bin < bin_count; bin++)
        bins[bin] = covered_ns[bin] > 0 ? bins[bin] / covered_ns[bin] : -1;
    free(covered_ns);
}
