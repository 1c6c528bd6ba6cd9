/* How long the blocks of each sum have been live. A release names the tick that acquired it, so
 * summing counts by birth leaves the cohorts that are still live. */
#include "query/memory/live/live_sums.h"

#include "base/clock.h"
#include "base/map.h"

struct cohort {
    uint64_t birth_ms;
    int64_t count;
    uint32_t sum; /* its id */
};

struct census {
    const struct profile *profile;
    uint32_t *ids; /* by series: the sum whose count it is, or 0 */
    size_t id_count;
    VEC(struct cohort) cohorts;
    struct map index_of_key; /* plus one */
};

/* Where ticks were merged, what they acquired counts from the start of their slice. What was
 * carried over has no slice, and is rounded as its release may have been. */
static uint64_t round_birth_ms(const struct profile *profile, uint64_t birth_ms)
{
    if (profile->resolution_ns && birth_ms < profile->slices.items[0].start_ns / NS_PER_MS)
        birth_ms = cells_round_birth_ms(birth_ms, profile->resolution_ns / NS_PER_MS);

    const struct slice *slice = vec_floor(&profile->slices, (birth_ms + 1) * NS_PER_MS - 1);

    return slice ? slice->start_ns / NS_PER_MS : birth_ms;
}

static void count_cells(struct census *census, const cell_vec *cells, uint64_t start_ms)
{
    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        uint32_t id = cell.series < census->id_count ? census->ids[cell.series] : 0;

        if (!id || !cell.value)
            continue;

        uint64_t birth_ms =
            cell.detail
                ? round_birth_ms(census->profile, MIN(cells_birth_ms(cell, start_ms), start_ms))
                : start_ms;
        uint64_t key = birth_ms << CELL_SERIES_BITS | id;
        uint64_t index = map_get(&census->index_of_key, key);

        if (!index) {
            vec_push(&census->cohorts, (struct cohort){birth_ms, 0, id});
            map_put(&census->index_of_key, key, index = census->cohorts.count);
        }
        cells_add_to(&census->cohorts.items[index - 1].count, cell.value);
    }
}

static int compare_cohorts(const void *left_item, const void *right_item)
{
    const struct cohort *left = left_item;
    const struct cohort *right = right_item;

    return left->sum != right->sum ? COMPARE(left->sum, right->sum)
                                   : COMPARE(left->birth_ms, right->birth_ms);
}

/* Coarsening what was carried over can put a release beside its acquisition instead of on it. Such
 * a debt is paid from the nearest live cohorts. Returns how many are live, which it moves to the
 * front in order. */
static size_t settle(struct cohort *cohorts, size_t count)
{
    size_t live = 0;

    for (size_t i = 0, next = 0; i < count; i++) {
        struct cohort cohort = cohorts[i];

        while (cohort.count < 0) {
            while (next < count && (next <= i || cohorts[next].count <= 0))
                next++;
            if (!live && next == count)
                break;

            bool is_earlier =
                live && (next == count || cohort.birth_ms - cohorts[live - 1].birth_ms <
                                              cohorts[next].birth_ms - cohort.birth_ms);
            struct cohort *payer = &cohorts[is_earlier ? live - 1 : next];
            int64_t rest = payer->count + cohort.count;

            payer->count = MAX(rest, 0);
            cohort.count = MIN(rest, 0);
            live -= is_earlier && rest <= 0;
        }
        if (cohort.count > 0)
            cohorts[live++] = cohort;
    }
    return live;
}

static void set_ages(struct live_sum *sum, const struct cohort *cohorts, size_t count,
                     uint64_t end_ns)
{
    double blocks = 0;
    double all_ns = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t age_ns = end_ns - MIN(cohorts[i].birth_ms * NS_PER_MS, end_ns);

        sum->oldest_ns = MAX(sum->oldest_ns, (int64_t)age_ns);
        blocks += (double)cohorts[i].count;
        all_ns += (double)cohorts[i].count * (double)age_ns;
    }
    sum->has_ages = blocks > 0;
    sum->mean_age_ns = blocks > 0 ? (int64_t)(all_ns / blocks + 0.5) : 0;
}

static void take_census(struct census *census, size_t end)
{
    const struct profile *profile = census->profile;
    size_t kept = 0;

    count_cells(census, &profile->carried, profile->kept.from_ns / NS_PER_MS);
    for (size_t i = 0; i < end; i++)
        count_cells(census, &profile->slices.items[i].cells,
                    profile->slices.items[i].start_ns / NS_PER_MS);
    for (size_t i = 0; i < census->cohorts.count; i++)
        if (census->cohorts.items[i].count)
            census->cohorts.items[kept++] = census->cohorts.items[i];
    census->cohorts.count = kept;
    vec_sort(&census->cohorts, compare_cohorts);
}

void live_sums_measure_ages(const struct query_engine *engine, live_sum_vec *sums,
                            const u32_vec *ids)
{
    const struct profile *profile = engine->profile;
    uint64_t end_ns = engine->balances.sums.covered.to_ns;
    struct census census = {.profile = profile,
                            .ids = memory_zeroed(ids->count, sizeof *census.ids),
                            .id_count = ids->count};

    for (uint32_t id = 1; id < ids->count; id++)
        if (ids->items[id] && !sums->items[ids->items[id] - 1].has_exited &&
            live_sum_is_counted_by(catalog_series(&profile->catalog, id)->metric))
            census.ids[id] = ids->items[id];
    take_census(&census, profile_slice_at(profile, end_ns));
    for (size_t first = 0, end = 0; first < census.cohorts.count; first = end) {
        struct cohort *cohorts = &census.cohorts.items[first];
        struct live_sum *sum = &sums->items[cohorts->sum - 1];

        while (end < census.cohorts.count && census.cohorts.items[end].sum == cohorts->sum)
            end++;
        set_ages(sum, cohorts, settle(cohorts, end - first), end_ns);
    }
    free(census.ids);
    vec_free(&census.cohorts);
    map_free(&census.index_of_key);
}
