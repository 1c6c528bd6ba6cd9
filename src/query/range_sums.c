#include "query/range_sums.h"

void range_sums_free(struct range_sums *sums)
{
    vec_free(&sums->values);
    vec_free(&sums->has_cell);
    vec_free(&sums->frames);
}

/* Merging old slices leaves the sums right, as long as they still end where a slice does. No slice
 * has been continued if each tick since has made one of its own. */
static bool can_extend(const struct range_sums *sums, const struct profile *profile,
                       struct time_range covered)
{
    size_t end = profile_slice_at(profile, sums->covered.to_ns);

    return end && covered.from_ns == sums->covered.from_ns &&
           covered.to_ns >= sums->covered.to_ns &&
           profile->slices.items[end - 1].end_ns == sums->covered.to_ns &&
           (!sums->had_last_slice ||
            profile->tick_count - sums->tick_count == profile->slices.count - end);
}

static void add_slices(struct range_sums *sums, const struct profile *profile, size_t first,
                       size_t end, int sign)
{
    for (size_t i = first; i < end; i++) {
        const cell_vec *cells = &profile->slices.items[i].cells;

        vec_for_each_value (struct cell, cell, cells) {
            cells_add_to(&sums->values.items[cell.series],
                         (int64_t)((uint64_t)cell.value * (uint64_t)sign));
            sums->has_cell.items[cell.series] = true;
        }
    }
}

/* A series that is 0 without the last few slices is present if its thread had begun. */
static void take_totals(struct range_sums *sums, const struct profile *profile, size_t end)
{
    const struct catalog *catalog = &profile->catalog;

    if (profile->series_totals.count)
        memcpy(sums->values.items, profile->series_totals.items,
               profile->series_totals.count * sizeof *sums->values.items);
    add_slices(sums, profile, end, profile->slices.count, -1);
    for (uint32_t id = 1; id < sums->values.count; id++)
        sums->has_cell.items[id] =
            sums->values.items[id] || end == profile->slices.count ||
            catalog_thread(catalog, catalog_series(catalog, id)->thread)->start_ns <
                sums->covered.to_ns;
}

void range_sums_update(struct range_sums *sums, const struct profile *profile,
                       struct time_range range)
{
    const struct catalog *catalog = &profile->catalog;
    size_t count = catalog_count(catalog, TABLE_SERIES);
    struct time_range covered = profile_covered(profile, range);
    size_t end = profile_slice_at(profile, covered.to_ns);
    bool extends = sums->generation == profile->generation && can_extend(sums, profile, covered);
    size_t first = profile_slice_at(profile, extends ? sums->covered.to_ns : covered.from_ns);

    if (sums->generation != profile->generation)
        sums->frames.count = 0;
    if (!extends)
        sums->values.count = sums->has_cell.count = 0;
    vec_resize(&sums->values, count);
    vec_resize(&sums->has_cell, count);
    for (uint32_t id = (uint32_t)sums->frames.count; id < count; id++)
        vec_push(&sums->frames, catalog_stack(catalog, catalog_series(catalog, id)->stack)->frame);
    sums->covered = covered;
    sums->generation = profile->generation;
    sums->tick_count = profile->tick_count;
    sums->had_last_slice = end == profile->slices.count;
    if (!first && end > profile->slices.count / 2)
        take_totals(sums, profile, end);
    else
        add_slices(sums, profile, first, end, 1);
}
