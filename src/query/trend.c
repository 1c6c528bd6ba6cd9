#include "query/trend.h"

#include "query/timeline.h"

static void sum_cells(const struct query_engine *engine, const struct row_marks *marks,
                      const cell_vec *cells, double sums[VIEW_MAX_MARKED])
{
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];

        if (cell.series >= engine->series_flags.count ||
            !(engine->series_flags.items[cell.series] & SELECTED))
            continue;

        uint64_t bits = marks->by_series.count
                            ? marks->by_series.items[cell.series]
                            : marks->by_node.items[engine->series_nodes.items[cell.series]];

        for (; bits; bits &= bits - 1)
            sums[__builtin_ctzll(bits)] += (double)cell.value;
    }
}

static void normalize(struct trend *trend, const double measured_ns[TREND_BINS])
{
    double peak = 0;

    for (size_t bin = 0; bin < TREND_BINS; bin++) {
        trend->bins[bin] = measured_ns[bin] > 0 ? MAX(trend->bins[bin], 0) / measured_ns[bin] : -1;
        peak = MAX(peak, trend->bins[bin]);
    }
    for (size_t bin = 0; peak > 0 && bin < TREND_BINS; bin++)
        trend->bins[bin] /= peak;
}

/* A balance or a peak is weighted by time, as a rate is already. */
static void measure_marked(const struct query_engine *engine, const struct row_marks *marks,
                           struct trend *trends)
{
    const struct profile *profile = engine->profile;
    const struct metric *metric = metric_get(engine->query.metric);
    struct time_range range = profile_covered(profile, engine->query.range);
    size_t end = profile_slice_at(profile, range.to_ns);
    double measured_ns[TREND_BINS] = {0};
    double sums[VIEW_MAX_MARKED] = {0};

    if (metric->is_balance)
        sum_cells(engine, marks, &profile->carried, sums);
    for (size_t i = metric->is_balance ? 0 : profile_slice_at(profile, range.from_ns); i < end;
         i++) {
        const struct slice *slice = &profile->slices.items[i];
        struct bin_span span = timeline_span(range, TREND_BINS, slice->start_ns, slice->end_ns);
        double length_ns = (double)(slice->end_ns - slice->start_ns) -
                           (double)profile_count_in(profile, METRIC_PAUSED_TIME, slice);
        double factor = metric->is_balance || metric->kind == KIND_PEAK ? length_ns : 1;

        if (!metric->is_balance)
            memset(sums, 0, sizeof sums);
        sum_cells(engine, marks, &slice->cells, sums);
        for (size_t bin = span.first; bin < span.end; bin++) {
            double share = timeline_span_share(span, bin);

            measured_ns[bin] += length_ns * share;
            for (size_t row = 0; row < marks->count; row++)
                trends[row].bins[bin] += sums[row] * factor * share;
        }
    }
    for (size_t row = 0; row < marks->count; row++)
        normalize(&trends[row], measured_ns);
}

void trends_measure(struct trends *trends, const struct query_engine *engine,
                    const struct table *table, size_t first, size_t count)
{
    struct row_marks *marks = &trends->marks;

    vec_reset(&trends->rows, count);
    for (size_t done = 0; done < count; done += marks->count) {
        marks->rows = table->rows.items + first + done;
        marks->count = MIN(count - done, VIEW_MAX_MARKED);
        marks->by_node.count = marks->by_series.count = 0;
        table->view->mark(engine, table, marks);
        measure_marked(engine, marks, trends->rows.items + done);
    }
}

void trends_free(struct trends *trends)
{
    vec_free(&trends->rows);
    vec_free(&trends->marks.by_node);
    vec_free(&trends->marks.by_series);
}
