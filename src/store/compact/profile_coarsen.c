#include "store/compact/profile_coarsen.h"

/* Merges `count` slices into the first, pairwise, so that no cell is copied more than log(count)
 * times. */
static void merge_run(struct profile *profile, struct slice *run, size_t count)
{
    for (size_t stride = 1; stride < count; stride *= 2) {
        for (size_t i = 0; i + stride < count; i += stride * 2) {
            cells_merge(&run[i].cells, &run[i + stride].cells, &profile->catalog);
            vec_free(&run[i + stride].cells);
            run[i].end_ns = run[i + stride].end_ns;
        }
    }
    cells_coarsen(&run->cells, profile->resolution_ns / NS_PER_MS, &profile->catalog);
    cells_trim(&run->cells);
}

/* The newest slices stay as they are, up to `spared_bytes`. */
static size_t count_old_slices(const struct profile *profile, size_t spared_bytes)
{
    size_t count = profile->slices.count;
    size_t recent_bytes = 0;

    for (; count; count--) {
        recent_bytes +=
            sizeof(struct slice) * 2 + vec_bytes(&profile->slices.items[count - 1].cells);
        if (recent_bytes > spared_bytes)
            break;
    }
    return count;
}

static void merge_old_slices(struct profile *profile, size_t spared_bytes)
{
    struct slice *slices = profile->slices.items;
    size_t old_count = count_old_slices(profile, spared_bytes);
    size_t kept = 0;

    for (size_t first = 0, end; first < profile->slices.count; first = end) {
        uint64_t bucket = slices[first].start_ns / profile->resolution_ns;

        for (end = first + 1; end < old_count; end++)
            if (slices[end].start_ns / profile->resolution_ns != bucket)
                break;
        if (first < old_count)
            merge_run(profile, &slices[first], end - first);
        slices[kept++] = slices[first];
    }
    profile->slices.count = kept;
    profile_recount(profile);
}

static void warn_of_coarsening(struct profile *profile)
{
    profile_warn(profile,
                 "old history was merged into longer steps to stay under --max-memory; totals are "
                 "intact, and --from and --to read a range in full");
}

bool profile_coarsen(struct profile *profile)
{
    warn_of_coarsening(profile);
    profile->resolution_ns = MAX(profile->resolution_ns, 2 * TICK_NS);
    for (;;) {
        merge_old_slices(profile, profile_history_budget_bytes(profile) / 4);
        if (profile->history_bytes <= profile_history_budget_bytes(profile) * 3 / 4)
            return true;
        if (profile->resolution_ns > profile->seen_end_ns)
            return false;
        profile->resolution_ns *= 2;
    }
}

void profile_coarsen_further(struct profile *profile, size_t spared_bytes)
{
    profile->resolution_ns =
        MIN(MAX(profile->resolution_ns, TICK_NS) * 2, vec_last(&profile->slices).end_ns * 2);
    merge_old_slices(profile, spared_bytes);
    warn_of_coarsening(profile);
}
