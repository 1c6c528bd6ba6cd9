#include "query/trend.h"

#include "base/map.h"
#include "query/timeline.h"

static uint32_t group_of(struct trends *trends, struct map *known, uint64_t bits)
{
    if (!map_get(known, bits)) {
        map_put(known, bits, trends->groups.count);
        vec_push(&trends->groups, (struct trend_group){.bits = bits});
    }
    return (uint32_t)map_get(known, bits);
}

static void find_groups(const struct query_engine *engine, struct trends *trends)
{
    const struct row_marks *marks = &trends->marks;
    const uint32_t *folded = engine->query.folds_recursion ? engine->tree.folded_node.items : NULL;
    struct map known = {0};

    vec_reset(&trends->groups, 1);
    vec_resize(&trends->group_of_series, engine->series_flags.count);
    for (size_t id = 1; id < engine->series_flags.count; id++) {
        uint32_t node = engine->series_nodes.items[id];
        uint64_t bits = !(engine->series_flags.items[id] & PRESENT) ? 0
                        : marks->by_series.count
                            ? marks->by_series.items[id]
                            : marks->by_node.items[folded ? folded[node] : node];

        trends->group_of_series.items[id] = bits ? group_of(trends, &known, bits) : 0;
    }
    map_free(&known);
}

/* The loop over the cells has no branch that depends on them, so that its loads overlap. */
static void sum_cells(struct trends *trends, const cell_vec *cells, double sums[VIEW_MAX_MARKED])
{
    const uint32_t *group_of_series = trends->group_of_series.items;
    struct trend_group *groups = trends->groups.items;
    size_t touched_count = 0;

    vec_reserve(&trends->touched, cells->count);
    vec_reserve(&trends->values, cells->count);
    for (size_t i = 0; i < cells->count; i++) {
        uint32_t series = cells->items[i].series;

        trends->touched.items[touched_count] =
            group_of_series[series < trends->group_of_series.count ? series : 0];
        trends->values.items[touched_count] = cells->items[i].value;
        touched_count += trends->touched.items[touched_count] != 0;
    }
    for (size_t i = 0; i < touched_count; i++)
        groups[trends->touched.items[i]].sum += (double)trends->values.items[i];
    for (size_t i = 0; i < touched_count; i++) {
        struct trend_group *group = &groups[trends->touched.items[i]];

        for (uint64_t bits = group->sum != 0 ? group->bits : 0; bits; bits &= bits - 1)
            sums[__builtin_ctzll(bits)] += group->sum;
        group->sum = 0;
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
static void measure_marked(const struct query_engine *engine, struct trends *all,
                           struct trend *trends)
{
    const struct profile *profile = engine->profile;
    const struct row_marks *marks = &all->marks;
    const struct metric *metric = metric_get(engine->query.metric);
    struct time_range range = profile_covered(profile, engine->query.range);
    size_t end = profile_slice_at(profile, range.to_ns);
    double measured_ns[TREND_BINS] = {0};
    double sums[VIEW_MAX_MARKED] = {0};

    if (metric->is_balance)
        sum_cells(all, &profile->carried, sums);
    for (size_t i = metric->is_balance ? 0 : profile_slice_at(profile, range.from_ns); i < end;
         i++) {
        const struct slice *slice = &profile->slices.items[i];
        struct bin_span span = timeline_span(range, TREND_BINS, slice->start_ns, slice->end_ns);
        double length_ns = (double)(slice->end_ns - slice->start_ns) -
                           (double)profile_count_in(profile, METRIC_PAUSED_TIME, slice);
        double factor = metric->is_balance || metric->kind == KIND_PEAK ? length_ns : 1;

        if (!metric->is_balance)
            memset(sums, 0, sizeof sums);
        sum_cells(all, &slice->cells, sums);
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
        find_groups(engine, trends);
        measure_marked(engine, trends, trends->rows.items + done);
    }
}

void trends_free(struct trends *trends)
{
    vec_free(&trends->rows);
    vec_free(&trends->groups);
    vec_free(&trends->group_of_series);
    vec_free(&trends->touched);
    vec_free(&trends->values);
    vec_free(&trends->marks.by_node);
    vec_free(&trends->marks.by_series);
}
