#include "query/usage.h"

#include "base/clock.h"

enum {
    KIND_OTHER,
    KIND_WAIT,
    KIND_RUNNING,
    KIND_USER,
    KIND_SYSTEM,
    KIND_SWITCHES,
};

#define LATEST_NS (150 * NS_PER_MS)
#define IDLE_SHARE 0.9

void usage_free(struct usage *usage)
{
    vec_free(&usage->threads);
    vec_free(&usage->kinds);
}

/* The mode is unknown for threads too brief to be seen, and for folded stacks. */
static uint8_t kind_of(const struct catalog *catalog, const struct series_def *series)
{
    if (series->metric == METRIC_WAIT)
        return KIND_WAIT;
    if (series->metric != METRIC_CPU)
        return series->metric == METRIC_SWITCHES ? KIND_SWITCHES : KIND_OTHER;

    const struct module_def *leaf = catalog_module(
        catalog, catalog_frame(catalog, catalog_stack(catalog, series->stack)->frame)->module);

    if (leaf->kind == MODULE_KIND_KERNEL || catalog_is_marker(catalog, leaf, "[kernel]"))
        return KIND_SYSTEM;
    return catalog_thread(catalog, series->thread)->tid &&
                   !catalog_is_marker(catalog, leaf, MARKER_OTHER)
               ? KIND_USER
               : KIND_RUNNING;
}

struct measurement {
    struct usage *usage;
    const struct profile *profile;
    const struct call_tree *tree;
    const struct series_role *roles;
};

static inline void add_value(const struct measurement *work, struct thread_usage *threads,
                             uint32_t series, int64_t value)
{
    const struct catalog *catalog = &work->profile->catalog;
    struct thread_usage *thread = &threads[catalog_series(catalog, series)->thread];
    uint8_t kind = work->usage->kinds.items[series];

    if (kind == KIND_USER || kind == KIND_SYSTEM) {
        cells_add_to(kind == KIND_USER ? &thread->user_ns : &thread->system_ns, value);
        cells_add_to(&thread->states_ns[STATE_RUNNING], value);
    } else if (kind == KIND_SWITCHES) {
        cells_add_to(&thread->switches, value);
    } else if (kind != KIND_OTHER) {
        cells_add_to(&thread->states_ns[work->roles[series].state], value);
        cells_add_to(&thread->idle_ns, work->roles[series].purpose == PURPOSE_WORK ? value : 0);
    } else if (work->roles[series].metric == METRIC_LOCK_BLAME) {
        cells_add_to(&thread->blamed_ns, value);
    }
}

static void add_slices(const struct measurement *work, struct thread_usage *threads, size_t first,
                       size_t end)
{
    for (size_t i = first; i < end; i++) {
        const cell_vec *cells = &work->profile->slices.items[i].cells;

        for (size_t j = 0; j < cells->count; j++)
            add_value(work, threads, cells->items[j].series, cells->items[j].value);
    }
}

/* Of the waits in a thread's state, the longest names what it waits on. */
static void find_subjects(const struct measurement *work, const cell_vec *cells, int64_t *longest)
{
    const struct catalog *catalog = &work->profile->catalog;

    for (size_t i = 0; i < cells->count; i++) {
        struct cell cell = cells->items[i];
        const struct series_def *series = catalog_series(catalog, cell.series);
        struct thread_usage *thread = &work->usage->threads.items[series->thread];

        if (series->metric == METRIC_WAIT && cell.value >= longest[series->thread] &&
            work->roles[cell.series].state == thread->state && thread->state != STATE_RUNNABLE) {
            const char *name =
                catalog_string(catalog, catalog_object(catalog, series->object)->name);

            if (cell.value > longest[series->thread] || strcmp(name, thread->subject) < 0) {
                thread->subject = name;
                thread->site = call_tree_name_at(work->tree, work->roles[cell.series].site);
            }
            longest[series->thread] = cell.value;
        }
    }
}

/* A thread's state is the one that took most of the range's last moments. */
static void find_states(const struct measurement *work, size_t first, size_t end)
{
    const struct slice *slices = work->profile->slices.items;
    size_t count = work->usage->threads.count;
    AUTO_FREE struct thread_usage *latest = memory_zeroed(count, sizeof *latest);
    AUTO_FREE int64_t *longest = memory_zeroed(count, sizeof *longest);
    size_t start = end - 1;

    while (start > first && slices[end - 1].end_ns - slices[start].start_ns < LATEST_NS)
        start--;
    add_slices(work, latest, start, end);
    for (size_t id = 0; id < count; id++) {
        enum thread_state *most = &work->usage->threads.items[id].state;

        for (enum thread_state state = 0; state < STATE_COUNT; state++)
            *most = latest[id].states_ns[state] > latest[id].states_ns[*most] ? state : *most;
    }
    for (size_t i = start; i < end; i++)
        find_subjects(work, &slices[i].cells, longest);
}

/* A thread that never woke from a read is waiting for a request, as far as anyone can tell. One
 * that sleeps with a lock that others want is not idle. */
static uint32_t find_idle_states(const struct thread_usage *thread)
{
    bool reads_idly = !thread->switches && !thread->states_ns[STATE_RUNNING];
    double idle_ns =
        (double)thread->idle_ns + (reads_idly ? (double)thread->states_ns[STATE_IO_WAIT] : 0);

    if (idle_ns <= 0 || idle_ns < IDLE_SHARE * (double)usage_total_ns(thread) ||
        (double)thread->blamed_ns > (1 - IDLE_SHARE) * idle_ns)
        return 0;
    return 1U << STATE_SLEEPING | (reads_idly ? 1U << STATE_IO_WAIT : 0);
}

static void describe_threads(struct usage *usage, const struct profile *profile,
                             struct time_range range)
{
    for (uint32_t id = 0; id < usage->threads.count; id++) {
        const struct thread_def *known = catalog_thread(&profile->catalog, id);
        struct thread_facts facts = known->facts;
        struct thread_usage *thread = &usage->threads.items[id];

        thread->pid = known->pid;
        thread->tid = known->tid;
        thread->subject = thread->site = "";
        /* An exit is noticed a moment after the last tick's end. */
        thread->has_exited =
            facts.end_ns && (facts.end_ns <= range.to_ns || range.to_ns >= profile->seen_end_ns);
        thread->biased_priority = facts.biased_priority;
        thread->idle_states = find_idle_states(thread);
    }
}

static bool is_current(const struct usage *usage, const struct profile *profile,
                       struct time_range covered)
{
    return usage->generation == profile->generation && usage->tick_count == profile->tick_count &&
           usage->symbol_serial == profile->catalog.symbol_serial &&
           usage->threads.count == catalog_count(&profile->catalog, TABLE_THREAD) &&
           usage->kinds.count == catalog_count(&profile->catalog, TABLE_SERIES) &&
           usage->covered.from_ns == covered.from_ns && usage->covered.to_ns == covered.to_ns;
}

void usage_measure(struct usage *usage, const struct profile *profile, const struct call_tree *tree,
                   const struct series_roles *roles, const struct range_sums *sums)
{
    const struct catalog *catalog = &profile->catalog;
    struct time_range range = sums->covered;
    struct measurement work = {usage, profile, tree, roles->by_series.items};
    size_t first = profile_slice_at(profile, range.from_ns);
    size_t end = profile_slice_at(profile, range.to_ns);

    if (is_current(usage, profile, range))
        return;
    if (usage->generation != profile->generation)
        usage->kinds.count = 0;
    usage->generation = profile->generation;
    usage->symbol_serial = catalog->symbol_serial;
    usage->tick_count = profile->tick_count;
    usage->covered = range;
    for (size_t id = usage->kinds.count; id < catalog_count(catalog, TABLE_SERIES); id++)
        vec_push(&usage->kinds, kind_of(catalog, catalog_series(catalog, (uint32_t)id)));
    vec_reset(&usage->threads, catalog_count(catalog, TABLE_THREAD));
    for (uint32_t id = 1; id < sums->values.count; id++)
        if (sums->values.items[id])
            add_value(&work, usage->threads.items, id, sums->values.items[id]);
    describe_threads(usage, profile, range);
    if (first < end && profile->has_metric[METRIC_WAIT])
        find_states(&work, first, end);
}

void usage_add(struct thread_usage *sum, const struct thread_usage *thread)
{
    for (enum thread_state state = 0; state < STATE_COUNT; state++)
        cells_add_to(&sum->states_ns[state], thread->states_ns[state]);
    cells_add_to(&sum->user_ns, thread->user_ns);
    cells_add_to(&sum->system_ns, thread->system_ns);
    cells_add_to(&sum->idle_ns, thread->idle_ns);
    cells_add_to(&sum->switches, thread->switches);
}

int64_t usage_total_ns(const struct thread_usage *thread)
{
    int64_t total_ns = 0;

    for (enum thread_state state = 0; state < STATE_COUNT; state++)
        cells_add_to(&total_ns, thread->states_ns[state]);
    return total_ns;
}
