#include "query/history/timeline.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"

#define MIN_EXTREME_NS (50 * NS_PER_MS) /* a shorter slice has too few samples to stand alone */

static bool is_rate(enum metric_id metric)
{
    return !metric_get(metric)->is_balance;
}

static void add_point(struct timeline *timeline, const struct profile *profile,
                      const struct slice *slice, double value)
{
    double length_ns = (double)(slice->end_ns - slice->start_ns);
    double measured_ns = (double)profile_measured_in(profile, timeline->metric, slice);

    if (measured_ns > 0)
        vec_push(&timeline->points,
                 (struct timeline_point){slice->start_ns, slice->end_ns, measured_ns / length_ns,
                                         is_rate(timeline->metric) ? value / measured_ns : value});
}

void timeline_load(struct timeline *timeline, const struct query_engine *engine,
                   enum metric_id metric, struct time_range range)
{
    const struct profile *profile = engine->profile;
    const struct query_filter *only = &engine->query.only;
    struct query_reader reader = query_start_reading(engine, metric);
    bool is_balance = metric_get(metric)->is_balance;
    bool counts_lost = metric == METRIC_CPU && !query_is_filtered(only);
    size_t first = is_balance ? 0 : profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);

    timeline->metric = metric;
    timeline->points.count = 0;
    for (size_t i = first ? first - 1 : 0; i < end; i++) {
        const struct slice *slice = &profile->slices.items[i];
        double value = (double)query_read_slice(&reader, slice);

        if (counts_lost)
            value += (double)profile_count_in(profile, METRIC_LOST_TIME, slice);
        add_point(timeline, profile, slice, value);
    }
}

static void load_heap(struct timeline *timeline, const struct profile *profile,
                      struct time_range range)
{
    size_t end = profile_slice_at(profile, range.to_ns);
    int64_t bytes = profile_measure_heap(profile, range).start_bytes;

    timeline->metric = METRIC_LIVE_BYTES;
    timeline->points.count = 0;
    for (size_t i = profile_slice_at(profile, range.from_ns); i < end; i++) {
        const struct slice *slice = &profile->slices.items[i];

        cells_add_to(&bytes, slice->heap.to_end_bytes);
        vec_push(&timeline->points,
                 (struct timeline_point){slice->start_ns, slice->end_ns, 1, (double)bytes});
    }
}

static void load_rss(struct timeline *timeline, const struct profile *profile,
                     struct time_range range)
{
    size_t end = profile->has_metric[METRIC_RSS] ? profile_slice_at(profile, range.to_ns) : 0;
    int64_t bytes = profile_rss_bytes(profile, range.from_ns);

    timeline->metric = METRIC_RSS;
    timeline->points.count = 0;
    for (size_t i = profile_slice_at(profile, range.from_ns); i < end; i++) {
        cells_add_to(&bytes, profile->slices.items[i].rss_change_bytes);
        add_point(timeline, profile, &profile->slices.items[i], (double)bytes);
    }
}

void timeline_load_whole(struct timeline *timeline, const struct query_engine *engine,
                         enum metric_id metric, struct time_range range)
{
    const struct profile *profile = engine->profile;

    if (metric == METRIC_LIVE_BYTES || metric == METRIC_RSS) {
        (metric == METRIC_RSS ? load_rss : load_heap)(timeline, profile, range);
        return;
    }

    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);

    timeline->metric = metric;
    timeline->points.count = 0;
    for (size_t i = first ? first - 1 : 0; i < end; i++) {
        const struct slice *slice = &profile->slices.items[i];
        double sum = 0;

        for (size_t j = 0; j < slice->cells.count; j++)
            if (slice->cells.items[j].series < engine->roles.by_series.count &&
                query_metric_of(engine, slice->cells.items[j].series) == metric)
                sum += (double)slice->cells.items[j].value;
        add_point(timeline, profile, slice, sum);
    }
}

void timeline_load_marks(struct timeline *timeline, const struct profile *profile)
{
    const struct catalog *catalog = &profile->catalog;

    timeline->marks.count = 0;
    for (size_t i = 0; profile->has_metric[METRIC_MARK] && i < profile->slices.count; i++) {
        const cell_vec *cells = &profile->slices.items[i].cells;

        for (size_t j = 0; j < cells->count; j++) {
            const struct series_def *series = catalog_series(catalog, cells->items[j].series);

            if (series->metric == METRIC_MARK)
                vec_push(&timeline->marks,
                         (struct timeline_mark){(uint64_t)cells->items[j].detail * NS_PER_MS,
                                                catalog_object(catalog, series->object)->address});
        }
    }
    vec_sort(&timeline->marks, vec_compare_leading_key);
}

void timeline_free(struct timeline *timeline)
{
    vec_free(&timeline->points);
    vec_free(&timeline->marks);
}

struct bin_span timeline_span(struct time_range range, size_t bin_count, uint64_t start_ns,
                              uint64_t end_ns)
{
    if (end_ns <= range.from_ns || start_ns >= range.to_ns || range.to_ns <= range.from_ns)
        return (struct bin_span){0};

    double length_ns = (double)(range.to_ns - range.from_ns);
    double from = ((double)start_ns - (double)range.from_ns) * (double)bin_count / length_ns;
    double to = ((double)end_ns - (double)range.from_ns) * (double)bin_count / length_ns;
    size_t end = (size_t)MIN(to, (double)bin_count);

    return (struct bin_span){(size_t)MAX(from, 0), end + (end < bin_count && (double)end < to),
                             from, to};
}

double timeline_span_share(struct bin_span span, size_t bin)
{
    return (MIN(span.to, (double)bin + 1) - MAX(span.from, (double)bin)) / (span.to - span.from);
}

void timeline_fill_bins(const struct timeline *timeline, struct time_range range, double *bins,
                        size_t count)
{
    AUTO_FREE double *weights = memory_zeroed(count, sizeof *weights);
    bool is_peak = metric_get(timeline->metric)->is_peak;

    memset(bins, 0, count * sizeof *bins);
    for (size_t i = 0; i < timeline->points.count; i++) {
        const struct timeline_point *point = &timeline->points.items[i];
        struct bin_span span = timeline_span(range, count, point->start_ns, point->end_ns);

        for (size_t bin = span.first; bin < span.end; bin++) {
            double weight = timeline_span_share(span, bin) * point->measured *
                            (double)(point->end_ns - point->start_ns);

            bins[bin] = is_peak ? MAX(bins[bin], point->value) : bins[bin] + point->value * weight;
            weights[bin] = is_peak ? 1 : weights[bin] + weight;
        }
    }
    for (size_t bin = 0; bin < count; bin++)
        bins[bin] = weights[bin] > 0 ? bins[bin] / weights[bin] : NAN;
}

struct timeline_extremes timeline_measure(const struct timeline *timeline, struct time_range range)
{
    struct timeline_extremes extremes = {NAN, 0, NAN};
    double all_ns = 0;

    for (size_t i = 0; i < timeline->points.count; i++) {
        const struct timeline_point *point = &timeline->points.items[i];
        double measured_ns = point->measured * (double)(point->end_ns - point->start_ns);

        if (point->start_ns < range.from_ns || point->start_ns >= range.to_ns)
            continue;
        extremes.mean += point->value * measured_ns;
        all_ns += measured_ns;
        if (measured_ns < (double)MIN_EXTREME_NS && is_rate(timeline->metric))
            continue;
        extremes.minimum = fmin(extremes.minimum, point->value);
        extremes.maximum = fmax(extremes.maximum, point->value);
    }
    extremes.mean = all_ns > 0 ? extremes.mean / all_ns : NAN;
    extremes.minimum = fmin(extremes.minimum, extremes.mean);
    extremes.maximum = fmax(extremes.maximum, extremes.mean);
    return extremes;
}

struct label timeline_format(enum metric_id metric, double value)
{
    enum unit unit = metric_get(metric)->unit;
    struct label label = {"-"};

    if (isnan(value))
        return label;
    value *= !is_rate(metric) ? 1 : unit == UNIT_NS ? 100 : (double)NS_PER_S;
    value = MAX(MIN(value, 1e18), -1e18);
    if (is_rate(metric) && unit == UNIT_NS)
        snprintf(label.text, sizeof label.text, "%.0f%%", value);
    else
        snprintf(label.text, sizeof label.text, "%.32s%s", units_format(unit, (int64_t)value).text,
                 is_rate(metric) ? "/s" : "");
    return label;
}

/* Returns, by series, 0 or one more than its strip's index times STATE_COUNT plus its state. */
static uint16_t *find_slots(const struct query_engine *engine, const uint32_t *threads,
                            size_t count)
{
    uint16_t *slots = memory_zeroed(engine->series_flags.count, sizeof *slots);
    AUTO_FREE uint16_t *strips = memory_zeroed(engine->usage.threads.count, sizeof *strips);

    for (size_t i = 0; i < MIN(count, UINT16_MAX / STATE_COUNT); i++)
        strips[threads[i]] = (uint16_t)(i * STATE_COUNT + 1);
    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);

        if (strips[series->thread] &&
            (series->metric == METRIC_CPU || series->metric == METRIC_WAIT))
            slots[id] = (uint16_t)(strips[series->thread] + query_state_of(engine, id));
    }
    return slots;
}

struct strip_bin *timeline_strips(const struct query_engine *engine, const uint32_t *threads,
                                  size_t thread_count, struct time_range range, size_t bin_count)
{
    const struct profile *profile = engine->profile;
    struct strip_bin *bins = memory_zeroed(thread_count * bin_count, sizeof *bins);
    AUTO_FREE uint16_t *slots = find_slots(engine, threads, thread_count);
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);
    AUTO_FREE i64_vec sums = {0};

    for (size_t i = first ? first - 1 : 0; i < end; i++) {
        const struct slice *slice = &profile->slices.items[i];
        struct bin_span span = timeline_span(range, bin_count, slice->start_ns, slice->end_ns);

        vec_reset(&sums, thread_count * STATE_COUNT + 1);
        for (size_t j = 0; j < slice->cells.count; j++) {
            struct cell cell = slice->cells.items[j];
            size_t slot = cell.series < engine->series_flags.count ? slots[cell.series] : 0;

            cells_add_to(&sums.items[slot], cell.value);
        }
        for (size_t slot = 0; slot + 1 < sums.count; slot++)
            for (size_t bin = span.first; sums.items[slot + 1] && bin < span.end; bin++)
                bins[slot / STATE_COUNT * bin_count + bin].states_ns[slot % STATE_COUNT] +=
                    (double)sums.items[slot + 1] * timeline_span_share(span, bin);
    }
    return bins;
}
