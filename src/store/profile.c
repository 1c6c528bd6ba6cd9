#include "store/profile.h"

#include "base/clock.h"

enum {
    ALLOCATION_OVERHEAD_BYTES = 16,
};

void profile_init(struct profile *profile, size_t cap_bytes, struct time_range kept)
{
    *profile = (struct profile){.cap_bytes = cap_bytes, .kept = kept};
    catalog_init(&profile->catalog);
}

void profile_free(struct profile *profile)
{
    for (size_t i = 0; i < profile->slices.count; i++)
        vec_free(&profile->slices.items[i].cells);
    vec_free(&profile->slices);
    vec_free(&profile->carried);
    vec_free(&profile->series_totals);
    catalog_free(&profile->catalog);
    session_free(&profile->session);
}

bool profile_wants(const struct profile *profile, uint32_t metric, uint64_t start_ns)
{
    if (metric == METRIC_NONE || metric >= METRIC_COUNT || start_ns >= profile->kept.to_ns)
        return false;
    if (profile->is_stats_only && !metric_get(metric)->is_of_recording)
        return false;
    return start_ns >= profile->kept.from_ns || metric_carries_over(metric);
}

bool profile_has_exact(const struct profile *profile, enum metric_id metric)
{
    enum metric_id marker = metric_get(metric)->marker;

    return profile->has_metric[metric_source(metric)] || (marker && profile->has_metric[marker]);
}

bool profile_has_sampled(const struct profile *profile, enum metric_id metric)
{
    return metric_get(metric)->sampled_by && profile->has_metric[metric_get(metric)->sampled_by];
}

bool profile_has(const struct profile *profile, enum metric_id metric)
{
    return profile_has_exact(profile, metric) || profile_has_sampled(profile, metric);
}

static size_t slice_bytes(const struct slice *slice)
{
    return sizeof *slice + vec_bytes(&slice->cells) + ALLOCATION_OVERHEAD_BYTES;
}

static void count_cells(struct profile *profile, const cell_vec *cells)
{
    vec_resize(&profile->series_totals, catalog_count(&profile->catalog, TABLE_SERIES));
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        enum metric_id metric = catalog_series(&profile->catalog, cell.series)->metric;
        int64_t *series_total = &profile->series_totals.items[cell.series];

        profile->has_metric[metric] = true;
        if (metric_get(metric)->kind == KIND_SUM) {
            cells_add_to(series_total, cell.value);
            cells_add_to(&profile->metric_totals[metric], cell.value);
        }
    }
}

static int64_t sum_rss(const struct profile *profile, const cell_vec *cells)
{
    int64_t bytes = 0;

    for (size_t i = 0; profile->has_metric[METRIC_RSS] && i < cells->count; i++)
        if (catalog_series(&profile->catalog, cells->items[i].series)->metric == METRIC_RSS)
            cells_add_to(&bytes, cells->items[i].value);
    return bytes;
}

void profile_recount(struct profile *profile)
{
    vec_free(&profile->series_totals);
    vec_resize(&profile->series_totals, catalog_count(&profile->catalog, TABLE_SERIES));
    memset(profile->metric_totals, 0, sizeof profile->metric_totals);
    profile->history_bytes = 0;
    vec_for_each (struct slice, slice, &profile->slices) {
        count_cells(profile, &slice->cells);
        slice->heap = cells_measure_heap(&slice->cells, &profile->catalog);
        slice->rss_change_bytes = sum_rss(profile, &slice->cells);
        profile->history_bytes += slice_bytes(slice);
    }
}

void profile_add_tick(struct profile *profile, uint64_t start_ns, uint64_t end_ns, cell_vec *cells)
{
    profile->seen_end_ns = end_ns;
    profile->tick_count++;
    if (start_ns >= profile->kept.to_ns)
        return;
    cells_normalize(cells, &profile->catalog);
    if (start_ns < profile->kept.from_ns) {
        profile_carry(profile, start_ns / NS_PER_MS, cells);
        return;
    }
    if (!profile->slices.count)
        profile_carry_settle(profile);
    count_cells(profile, cells);
    if (profile->slices.count && start_ns < vec_last(&profile->slices).end_ns)
        profile->history_bytes -= slice_bytes(&vec_last(&profile->slices));
    else
        vec_push(&profile->slices, (struct slice){.start_ns = start_ns, .end_ns = end_ns});

    struct slice *slice = &vec_last(&profile->slices);

    if (slice->cells.count)
        cells_continue(&slice->cells, cells, &profile->catalog);
    else
        vec_append(&slice->cells, cells->items, cells->count);
    if (profile->has_metric[METRIC_GROWTH_BYTES])
        slice->heap = cells_measure_heap(&slice->cells, &profile->catalog);
    slice->rss_change_bytes = sum_rss(profile, &slice->cells);
    profile->history_bytes += slice_bytes(slice);
}

size_t profile_slice_at(const struct profile *profile, uint64_t time_ns)
{
    return time_ns ? vec_count_up_to(profile->slices.items, profile->slices.count,
                                     sizeof(struct slice), time_ns - 1)
                   : 0;
}

struct time_range profile_covered(const struct profile *profile, struct time_range range)
{
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);

    if (first >= end)
        return (struct time_range){0, 0};
    return (struct time_range){profile->slices.items[first].start_ns,
                               profile->slices.items[end - 1].end_ns};
}

static uint32_t find_plain_series(const struct profile *profile, enum metric_id metric)
{
    return catalog_find(&profile->catalog, TABLE_SERIES, &(struct series_def){.metric = metric});
}

int64_t profile_count_in(const struct profile *profile, enum metric_id metric,
                         const struct slice *slice)
{
    const struct cell *cell = profile->has_metric[metric]
                                  ? cells_find(&slice->cells, find_plain_series(profile, metric))
                                  : NULL;

    return cell ? cell->value : 0;
}

int64_t profile_count(const struct profile *profile, enum metric_id metric, struct time_range range)
{
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);
    int64_t sum = 0;

    if (!profile->has_metric[metric] || (first == 0 && end == profile->slices.count))
        return profile->metric_totals[metric];
    for (size_t i = first; i < end; i++)
        cells_add_to(&sum, profile_count_in(profile, metric, &profile->slices.items[i]));
    return sum;
}

/* What was carried over is searched only where it is in order. */
static const struct cell *find_carried(const struct profile *profile, uint32_t series)
{
    return cells_find(&(cell_vec){profile->carried.items, profile->settled_count, 0}, series);
}

int64_t profile_count_before(const struct profile *profile, enum metric_id metric, uint64_t time_ns)
{
    const struct cell *carried = find_carried(profile, find_plain_series(profile, metric));

    return cells_add(carried ? carried->value : 0,
                     profile_count(profile, metric, (struct time_range){0, time_ns}));
}

static bool goes_by_hooks(const struct profile *profile, enum metric_id metric)
{
    return metric_needs_hooks(metric) && profile->has_metric[METRIC_HOOKED_TIME] &&
           !profile_has_sampled(profile, metric);
}

uint64_t profile_measured_in(const struct profile *profile, enum metric_id metric,
                             const struct slice *slice)
{
    uint64_t length_ns = slice->end_ns - slice->start_ns;

    if (goes_by_hooks(profile, metric))
        return MIN((uint64_t)profile_count_in(profile, METRIC_HOOKED_TIME, slice), length_ns);
    return length_ns -
           MIN((uint64_t)profile_count_in(profile, METRIC_PAUSED_TIME, slice), length_ns);
}

uint64_t profile_measured_ns(const struct profile *profile, enum metric_id metric,
                             struct time_range range)
{
    struct time_range covered = profile_covered(profile, range);
    uint64_t length_ns = covered.to_ns - covered.from_ns;

    if (goes_by_hooks(profile, metric))
        return MIN((uint64_t)profile_count(profile, METRIC_HOOKED_TIME, range), length_ns);
    return length_ns - MIN((uint64_t)profile_count(profile, METRIC_PAUSED_TIME, range), length_ns);
}

int64_t profile_level(const struct profile *profile, enum metric_id metric, uint64_t time_ns)
{
    uint32_t series = find_plain_series(profile, metric);
    const struct cell *cell = NULL;

    for (size_t i = profile_slice_at(profile, time_ns); series && i && !cell; i--)
        cell = cells_find(&profile->slices.items[i - 1].cells, series);
    if (!cell)
        cell = find_carried(profile, series);
    return cell ? cell->value : 0;
}

int64_t profile_rss_bytes(const struct profile *profile, uint64_t time_ns)
{
    int64_t bytes = sum_rss(profile, &profile->carried);

    for (size_t i = profile_slice_at(profile, time_ns); i--;)
        cells_add_to(&bytes, profile->slices.items[i].rss_change_bytes);
    return bytes;
}

bool profile_has_several_processes(const struct profile *profile)
{
    const struct thread_def *first = NULL;

    for (uint32_t id = 1; id < catalog_count(&profile->catalog, TABLE_THREAD); id++) {
        const struct thread_def *thread = catalog_thread(&profile->catalog, id);

        if (first && thread->pid && (thread->pid != first->pid || thread->source != first->source))
            return true;
        first = thread->pid ? thread : first;
    }
    return false;
}

struct heap_extent profile_measure_heap(const struct profile *profile, struct time_range range)
{
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);
    int64_t bytes = cells_measure_heap(&profile->carried, &profile->catalog).to_end_bytes;

    for (size_t i = 0; i < MIN(first, end); i++)
        cells_add_to(&bytes, profile->slices.items[i].heap.to_end_bytes);

    struct heap_extent extent = {bytes, bytes, bytes, SIZE_MAX};

    for (size_t i = first; i < end; i++) {
        struct heap_change change = profile->slices.items[i].heap;
        int64_t peak_bytes = cells_add(extent.end_bytes, change.to_peak_bytes);

        if (i == first || peak_bytes > extent.peak_bytes) {
            extent.peak_bytes = peak_bytes;
            extent.peak_slice = i;
        }
        cells_add_to(&extent.end_bytes, change.to_end_bytes);
    }
    return extent;
}

int64_t profile_find_lightest(const struct profile *profile)
{
    int64_t least = 0;

    for (size_t i = 0; i < profile->series_totals.count; i++)
        if (profile->series_totals.items[i] > 0 &&
            (!least || profile->series_totals.items[i] < least))
            least = profile->series_totals.items[i];
    return least;
}

void profile_warn(struct profile *profile, const char *warning)
{
    if (!profile->is_stats_only)
        session_add_warning(&profile->session, warning);
}

int64_t profile_total_of(const struct profile *profile, uint32_t series)
{
    return series < profile->series_totals.count ? profile->series_totals.items[series] : 0;
}

uint64_t profile_life_ns(const struct thread_def *thread, struct time_range range)
{
    uint64_t end_ns = MIN(thread->facts.end_ns ? thread->facts.end_ns : UINT64_MAX, range.to_ns);

    return end_ns - MIN(MAX(thread->start_ns, range.from_ns), end_ns);
}
