#include "query/balances.h"

void balances_free(struct balances *balances)
{
    vec_free(&balances->values);
    vec_free(&balances->peak_values);
    range_sums_free(&balances->sums);
    range_sums_free(&balances->peak_sums);
}

static void add_up_to_peak(i64_vec *values, const cell_vec *cells)
{
    vec_for_each_value (struct cell, cell, cells)
        if (!cells_is_after_peak(cell))
            cells_add_to(&values->items[cell.series], cell.value);
}

static void sum_before(i64_vec *values, struct range_sums *sums, const struct profile *profile,
                       uint64_t time_ns)
{
    range_sums_update(sums, profile, (struct time_range){0, time_ns});
    values->count = 0;
    vec_append(values, sums->values.items, sums->values.count);
    add_up_to_peak(values, &profile->carried);
}

static bool has_balances(const struct profile *profile)
{
    for (enum metric_id metric = 0; metric < METRIC_COUNT; metric++)
        if ((metric_needs_hooks(metric) || metric_get(metric)->is_always_collected) &&
            metric_carries_over(metric) && profile->has_metric[metric])
            return true;
    return false;
}

void balances_update(struct balances *balances, const struct profile *profile, uint64_t time_ns)
{
    if (has_balances(profile))
        sum_before(&balances->values, &balances->sums, profile, time_ns);
    else
        vec_resize(&balances->values, catalog_count(&profile->catalog, TABLE_SERIES));
}

const int64_t *balances_at_peak(struct balances *balances, const struct profile *profile,
                                struct time_range range)
{
    size_t index = profile_measure_heap(profile, range).peak_slice;

    if (index == SIZE_MAX)
        return balances->values.items;

    const struct slice *slice = &profile->slices.items[index];

    sum_before(&balances->peak_values, &balances->peak_sums, profile, slice->start_ns);
    add_up_to_peak(&balances->peak_values, &slice->cells);
    return balances->peak_values.items;
}
