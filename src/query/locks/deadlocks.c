#include "query/locks/deadlocks.h"

#include "base/map.h"
#include "query/lock_names.h"

typedef VEC(struct deadlock_link) link_vec;

/* The hooks and the kernel each have an object for a lock. */
static uint64_t lock_key(const struct catalog *catalog, const struct series_def *series)
{
    const struct object_def *object = catalog_object(catalog, series->object);

    return hash_mix(object->pid ? object->pid : lock_names_hooked_pid(catalog, series->object),
                    object->address);
}

/* A lock that was taken later was in no deadlock: another thread than its owner let it go. */
static bool is_deadlock(const struct catalog *catalog, struct cell cell, const struct map *taken)
{
    const struct series_def *series = catalog_series(catalog, cell.series);

    if (series->metric == METRIC_FUTEX_DEADLOCK)
        return !map_get(taken, lock_key(catalog, series));
    return series->metric == METRIC_LOCK_DEADLOCK && !map_get(taken, series->object);
}

static void note_taken(const struct catalog *catalog, const struct slice *slice, struct map *taken)
{
    for (size_t i = 0; i < slice->cells.count; i++) {
        const struct series_def *series = catalog_series(catalog, slice->cells.items[i].series);

        if (series->metric != METRIC_LOCK_ACQUIRED || !slice->cells.items[i].value)
            continue;
        map_put(taken, series->object, true);
        map_put(taken, lock_key(catalog, series), true);
    }
}

/* Returns 0 if the slice has none. */
static uint64_t find_last_ns(const struct catalog *catalog, const struct slice *slice,
                             const struct map *taken)
{
    uint64_t last_ms = 0;

    for (size_t i = 0; i < slice->cells.count; i++)
        if (is_deadlock(catalog, slice->cells.items[i], taken))
            last_ms = MAX(last_ms, cells_span_end_ms(slice->cells.items[i]));
    return MIN(last_ms, slice->end_ns / NS_PER_MS + 1) * NS_PER_MS;
}

static int compare_threads(const void *left, const void *right, void *catalog)
{
    return COMPARE(catalog_thread(catalog, ((const struct deadlock_link *)left)->thread)->tid,
                   catalog_thread(catalog, ((const struct deadlock_link *)right)->thread)->tid);
}

/* A wait can be known both from the hooks and from the kernel. */
static link_vec find_links(const struct catalog *catalog, const struct slice *slice,
                           uint64_t time_ns, const struct map *taken)
{
    struct map holders = {0};
    struct map places = {0};
    link_vec links = {0};

    for (size_t i = 0; i < slice->cells.count; i++) {
        struct cell cell = slice->cells.items[i];
        const struct series_def *series = catalog_series(catalog, cell.series);
        struct deadlock_link link = {0, series->thread, series->stack, series->object, 0};
        uint64_t place = map_get(&places, series->thread);

        if ((series->metric == METRIC_LOCK_OWNED || series->metric == METRIC_FUTEX_OWNED) &&
            series->thread && cells_span_reaches(cell, time_ns))
            map_put(&holders, series->object, series->thread);
        if (!is_deadlock(catalog, cell, taken) || !cells_span_reaches(cell, time_ns))
            continue;
        if (!place) {
            vec_push(&links, link);
            map_put(&places, series->thread, links.count);
        } else if (series->metric == METRIC_LOCK_DEADLOCK) {
            links.items[place - 1] = link;
        }
    }
    for (size_t i = 0; i < links.count; i++)
        links.items[i].holder = (uint32_t)map_get(&holders, links.items[i].lock);
    if (links.count)
        qsort_r(links.items, links.count, sizeof *links.items, compare_threads, (void *)catalog);
    map_free(&holders);
    map_free(&places);
    return links;
}

static void follow_cycles(struct deadlocks *found, link_vec links)
{
    struct map link_of_thread = {0};
    uint32_t cycle = 0;

    for (size_t i = 0; i < links.count; i++)
        map_put(&link_of_thread, links.items[i].thread, (uintptr_t)&links.items[i]);
    for (size_t i = 0; i < links.count; i++) {
        cycle += !links.items[i].cycle;
        for (struct deadlock_link *link = &links.items[i]; link && !link->cycle;
             link = map_get_pointer(&link_of_thread, link->holder)) {
            link->cycle = cycle;
            vec_push(&found->links, *link);
        }
    }
    map_free(&link_of_thread);
    vec_free(&links);
}

struct deadlocks deadlocks_find(const struct profile *profile, struct time_range range)
{
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);
    struct map taken = {0};
    struct deadlocks found = {0};
    bool has_any =
        profile->has_metric[METRIC_LOCK_DEADLOCK] || profile->has_metric[METRIC_FUTEX_DEADLOCK];

    for (size_t i = end; has_any && i > first && !found.links.count; i--) {
        const struct slice *slice = &profile->slices.items[i - 1];

        found.seen_ns = find_last_ns(&profile->catalog, slice, &taken);
        found.is_ongoing = i == end && found.seen_ns >= slice->end_ns;
        if (found.seen_ns)
            follow_cycles(&found, find_links(&profile->catalog, slice, found.seen_ns, &taken));
        note_taken(&profile->catalog, slice, &taken);
    }
    map_free(&taken);
    return found;
}

size_t deadlocks_count_threads(const struct profile *profile, struct time_range range)
{
    size_t end = profile_slice_at(profile, range.to_ns);

    if (!end)
        return 0;
    range.from_ns = MAX(range.from_ns, profile->slices.items[end - 1].start_ns);

    struct deadlocks found = deadlocks_find(profile, range);
    size_t count = found.is_ongoing ? found.links.count : 0;

    vec_free(&found.links);
    return count;
}
