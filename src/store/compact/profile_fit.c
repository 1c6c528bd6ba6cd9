/* Keeps a profile under its memory cap. */
#include "store/profile.h"

#include "store/compact/profile_coarsen.h"
#include "store/compact/profile_fold.h"

enum {
    MIN_GARBAGE_BYTES = 256 << 10,
};

/* The history has a quarter. Views, the reader's epoch and the copy that folding makes need the
 * rest of the cap. */
static size_t catalog_budget_bytes(const struct profile *profile)
{
    return profile->cap_bytes / 6;
}

/* A table that doubles can take a fold past its aim, which must not bring on another at once. */
void profile_fit(struct profile *profile)
{
    if (catalog_bytes(&profile->catalog) >
        MAX(catalog_budget_bytes(profile),
            MIN(profile->renewed_bytes, catalog_budget_bytes(profile)) * 5 / 4))
        profile_fold(profile, catalog_budget_bytes(profile));
    if (profile->history_bytes <= profile_history_budget_bytes(profile))
        return;
    if (!profile_coarsen(profile))
        profile_fold(profile, catalog_budget_bytes(profile));
}

/* What exited processes left would otherwise pile up for good. */
static void carry_slice(struct profile *profile, struct slice *slice)
{
    size_t kept = 0;

    for (size_t i = 0; i < slice->cells.count; i++) {
        uint32_t metric = catalog_series(&profile->catalog, slice->cells.items[i].series)->metric;

        if (metric_carries_over(metric) && !metric_get(metric)->is_of_exited)
            slice->cells.items[kept++] = slice->cells.items[i];
    }
    slice->cells.count = kept;
    profile_carry(profile, slice->start_ns / NS_PER_MS, &slice->cells);
    vec_free(&slice->cells);
}

void profile_forget_before(struct profile *profile, uint64_t time_ns)
{
    size_t count = profile_slice_at(profile, time_ns);

    if (!count)
        return;
    for (size_t i = 0; i < count; i++)
        carry_slice(profile, &profile->slices.items[i]);
    profile->slices.count -= count;
    memmove(profile->slices.items, profile->slices.items + count,
            profile->slices.count * sizeof *profile->slices.items);
    profile_carry_settle(profile);
    if (catalog_bytes(&profile->catalog) > profile->renewed_bytes * 3 / 2 + MIN_GARBAGE_BYTES)
        profile_fold(profile, SIZE_MAX / 8);
    else
        profile_recount(profile);
}
