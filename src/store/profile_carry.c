/* What ticks before a profile's kept range leave to it: the latest levels, and whatever was
 * acquired and not released, by the time of its birth. */
#include "store/profile.h"

#include "base/clock.h"

enum {
    CAP_FRACTION = 32,
    MIN_UNSETTLED_CELLS = 1024,
    FIRST_RESOLUTION_MS = 200,
};

static const struct metric *metric_of(const struct profile *profile, struct cell cell)
{
    return metric_get(catalog_series(&profile->catalog, cell.series)->metric);
}

static void drop_released(struct profile *profile)
{
    cell_vec *cells = &profile->carried;
    size_t kept = 0;

    for (size_t i = 0; i < cells->count; i++)
        if (cells->items[i].value || metric_of(profile, cells->items[i])->kind != KIND_SUM)
            cells->items[kept++] = cells->items[i];
    cells->count = kept;
}

void profile_carry_settle(struct profile *profile)
{
    cell_vec *cells = &profile->carried;
    size_t max_count = profile->cap_bytes / CAP_FRACTION / sizeof *cells->items;

    cells_normalize(cells, &profile->catalog);
    drop_released(profile);
    for (uint64_t resolution_ms = FIRST_RESOLUTION_MS;
         cells->count > max_count && resolution_ms / 2 <= profile->seen_end_ns / NS_PER_MS;
         resolution_ms *= 2) {
        cells_coarsen(cells, resolution_ms, &profile->catalog);
        drop_released(profile);
    }
    profile->settled_count = cells->count;
}

/* Sorting would lose the order of two readings, so a level never has more than one cell. */
static void carry_level(struct profile *profile, struct cell cell)
{
    cell_vec settled = {profile->carried.items, profile->settled_count, 0};
    struct cell *known = cells_find(&settled, cell.series);

    for (size_t i = profile->carried.count; !known && i > settled.count; i--)
        if (profile->carried.items[i - 1].series == cell.series)
            known = &profile->carried.items[i - 1];
    if (known)
        known->value = cell.value;
    else
        vec_push(&profile->carried, cell);
}

/* An amount that states its birth cancels with its release. A count that has no stack needs none,
 * and resident memory has no ages. */
static void carry_sum(struct profile *profile, uint64_t start_ms, struct cell cell)
{
    const struct series_def *series = catalog_series(&profile->catalog, cell.series);

    cell.detail =
        (series->thread || series->stack) && !metric_of(profile, cell)->is_always_collected
            ? MIN(cells_birth_ms(cell, start_ms) + 1, DETAIL_AFTER_PEAK - 1)
            : 0;
    vec_push(&profile->carried, cell);
}

void profile_carry(struct profile *profile, uint64_t start_ms, const cell_vec *cells)
{
    vec_for_each_value (struct cell, cell, cells) {
        profile->has_metric[catalog_series(&profile->catalog, cell.series)->metric] = true;
        if (metric_of(profile, cell)->kind == KIND_LEVEL)
            carry_level(profile, cell);
        else
            carry_sum(profile, start_ms, cell);
    }
    if (profile->carried.count > 2 * profile->settled_count + MIN_UNSETTLED_CELLS)
        profile_carry_settle(profile);
}
