#include "query/history/trend.h"

#include "base/map.h"
#include "query/history/timeline.h"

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
    uint8_t flag = metric_get(engine->query.metric)->unit == UNIT_NS ? PRESENT
                   : marks->is_of_any_metric                         ? KEPT
                                                                     : SELECTED;
    struct map known = {0};

    vec_reset(&trends->groups, 1);
    vec_resize(&trends->group_of_series, engine->series_flags.count);
    for (size_t id = 1; id < engine->series_flags.count; id++) {
        uint32_t node = engine->series_nodes.items[id];
        uint64_t bits = !(engine->series_flags.items[id] & flag) ? 0
                        : marks->by_series.count
                            ? marks->by_series.items[id]
                            : marks->by_node.items[folded ? folded[node] : node];

        trends->group_of_series.items[id] = bits ? group_of(trends, &known, bits) : 0;
    }
    map_free(&known);
}

static void spread_group(struct trend_group *group, double sums[TABLE_MAX_MARKED])
{
    for (uint64_t bits = group->sum != 0 ? group->bits : 0; bits; bits &= bits - 1)
        sums[__builtin_ctzll(bits)] += group->sum;
    group->sum = 0;
}

/* Adds the cells whose detail has the bits of `mask`. The loop over them has no branch that depends
 * on them, so that its loads overlap. */
static void sum_cells(struct trends *trends, const cell_vec *cells, uint64_t mask,
                      double sums[TABLE_MAX_MARKED])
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
        touched_count +=
            (trends->touched.items[touched_count] != 0) & ((cells->items[i].detail & mask) == mask);
    }
    for (size_t i = 0; i < touched_count; i++)
        groups[trends->touched.items[i]].sum += (double)trends->values.items[i];
    for (size_t i = 0; i < touched_count; i++)
        spread_group(&groups[trends->touched.items[i]], sums);
}

static void sum_balances(struct trends *trends, const i64_vec *balances,
                         double sums[TABLE_MAX_MARKED])
{
    for (size_t id = 1; id < trends->group_of_series.count; id++)
        trends->groups.items[trends->group_of_series.items[id]].sum += (double)balances->items[id];
    for (size_t i = 0; i < trends->groups.count; i++)
        spread_group(&trends->groups.items[i], sums);
}

/* Gives each row's amount in the slice. Balances go from the slice's end back to its start, and
 * are weighted by time, as a rate is already. */
static void read_slice(struct trends *trends, const struct metric *metric,
                       const struct slice *slice, double length_ns,
                       double balances[TABLE_MAX_MARKED], double amounts[TABLE_MAX_MARKED])
{
    double after_peak[TABLE_MAX_MARKED] = {0};

    sum_cells(trends, &slice->cells, 0, amounts);
    if (metric->is_peak)
        sum_cells(trends, &slice->cells, DETAIL_AFTER_PEAK, after_peak);
    for (size_t row = 0; metric->is_balance && row < trends->marks.count; row++) {
        double level = balances[row] - after_peak[row];

        balances[row] -= amounts[row];
        amounts[row] = level * length_ns;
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

static void measure_marked(const struct query_engine *engine, struct trends *all,
                           struct trend *trends)
{
    const struct profile *profile = engine->profile;
    const struct row_marks *marks = &all->marks;
    const struct metric *metric = metric_get(engine->query.metric);
    struct time_range range = profile_covered(profile, engine->query.range);
    size_t first = profile_slice_at(profile, range.from_ns);
    double measured_ns[TREND_BINS] = {0};
    double balances[TABLE_MAX_MARKED] = {0};

    if (metric->is_balance)
        sum_balances(all, &engine->balances.values, balances);
    for (size_t i = profile_slice_at(profile, range.to_ns); i > first; i--) {
        const struct slice *slice = &profile->slices.items[i - 1];
        struct bin_span span = timeline_span(range, TREND_BINS, slice->start_ns, slice->end_ns);
        double length_ns = (double)profile_measured_in(profile, engine->query.metric, slice);
        double amounts[TABLE_MAX_MARKED] = {0};

        read_slice(all, metric, slice, length_ns, balances, amounts);
        for (size_t bin = span.first; bin < span.end; bin++) {
            double share = timeline_span_share(span, bin);

            measured_ns[bin] += length_ns * share;
            for (size_t row = 0; row < marks->count; row++)
                trends[row].bins[bin] += amounts[row] * share;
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
        marks->count = MIN(count - done, TABLE_MAX_MARKED);
        marks->by_node.count = marks->by_series.count = 0;
        marks->is_of_any_metric = false;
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
