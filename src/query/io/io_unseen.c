/* Gaps in I/O: what the hooks saw, against the bytes and the waits that the kernel counted. */
#include "query/unseen/gap.h"

#include "base/clock.h"
#include "base/wait_words.h"
#include "query/io/parts.h"
#include "query/tree/wrappers.h"
#include "store/io_object.h"

enum {
    NOTABLE_BYTES = 1 << 20, /* the loader reads less */
    NOTABLE_BYTES_FRACTION = 100,
    NOTABLE_WAIT_FRACTION = 10,
};

#define NOTABLE_WAIT_NS ((int64_t)(250 * NS_PER_MS)) /* a start from a cold cache takes less */

struct thread_io {
    int64_t waited_ns; /* in calls on descriptors, as the kernel found it */
    int64_t timed_ns;  /* by the hooks */
    uint32_t heaviest; /* a series of waiting */
};

struct io_waits {
    struct thread_io *threads; /* by id */
    int64_t shared_ns;         /* timed by the hooks, and any thread may have waited for it */
    int64_t in_faults_ns;
    int64_t in_polls_ns; /* for one descriptor */
    int64_t for_requests_ns;
    bool has_requests; /* the hooks saw some */
    bool has_calls;    /* likewise */
};

static bool is_poll(const struct query_engine *engine, uint32_t id)
{
    const struct call_tree *tree = &engine->tree;
    uint32_t call = wrappers_find_call(tree, engine->series_nodes.items[id]);

    return strstr(call_tree_name_at(tree, call), "poll") != NULL;
}

/* A `disk` wait without a file may be a vfork. */
static void add_wait(const struct query_engine *engine, struct io_waits *waits, uint32_t id)
{
    const int64_t *values = engine->sums.values.items;
    struct thread_io *own = &waits->threads[query_series(engine, id)->thread];
    enum thread_state state = query_state_of(engine, id);
    const char *subject = query_subject_of(engine, id);
    bool is_on_descriptor = state == STATE_IO_WAIT || (state == STATE_DISK && *subject == '/');

    if (query_metric_of(engine, id) == METRIC_IO_TIME)
        return;
    if (state == STATE_DISK && !strcmp(subject, WAIT_WORD_PAGE_FAULT)) {
        cells_add_to(&waits->in_faults_ns, values[id]);
    } else if (state == STATE_IO_WAIT && !strcmp(subject, WAIT_WORD_ASYNCHRONOUS_IO)) {
        cells_add_to(&waits->for_requests_ns, values[id]);
    } else if (is_on_descriptor && is_poll(engine, id)) {
        cells_add_to(&waits->in_polls_ns, values[id]);
    } else if (is_on_descriptor) {
        cells_add_to(&own->waited_ns, values[id]);
        own->heaviest = values[id] > values[own->heaviest] ? id : own->heaviest;
    }
}

static void add_seen_io(const struct query_engine *engine, struct io_waits *waits, uint32_t id)
{
    const struct catalog *catalog = &engine->profile->catalog;
    const struct series_def *series = query_series(engine, id);
    bool is_request = (io_operation_of(catalog, id) & IO_IS_ASYNCHRONOUS) != 0;
    bool is_shared = is_request || !catalog_thread(catalog, series->thread)->tid;

    waits->has_calls = true;
    waits->has_requests |= is_request;
    if (series->metric == METRIC_IO_TIME)
        cells_add_to(is_shared ? &waits->shared_ns : &waits->threads[series->thread].timed_ns,
                     engine->sums.values.items[id]);
}

/* The caller frees `threads`. */
static struct io_waits measure_waits(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct io_waits waits = {.threads =
                                 memory_zeroed(engine->usage.threads.count, sizeof *waits.threads)};

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = query_series(engine, id);

        if (engine->sums.values.items[id] <= 0)
            continue;
        if (series->metric == METRIC_IO_COUNT || series->metric == METRIC_IO_TIME)
            add_seen_io(engine, &waits, id);
        else if (series->metric == METRIC_WAIT &&
                 query_matches_thread(&engine->query.only, catalog, series->thread))
            add_wait(engine, &waits, id);
    }
    return waits;
}

/* The kernel's waits are sampled, so only a wide gap counts. */
static void check_calls(const struct gap_search *search, const struct io_waits *waits,
                        int64_t least_ns)
{
    const struct query_engine *engine = search->engine;
    const int64_t *values = engine->sums.values.items;
    int64_t untimed_ns = 0;
    uint32_t heaviest = 0;

    for (size_t id = 0; id < engine->usage.threads.count; id++) {
        const struct thread_io *own = &waits->threads[id];

        if (!own->heaviest || own->timed_ns >= own->waited_ns / 2)
            continue;
        cells_add_to(&untimed_ns, cells_subtract(own->waited_ns, own->timed_ns));
        heaviest = values[own->heaviest] > values[heaviest] ? own->heaviest : heaviest;
    }
    untimed_ns = cells_subtract(untimed_ns, waits->shared_ns);
    if (heaviest && untimed_ns >= least_ns)
        unseen_add(search, GAP_HIDDEN,
                   "Threads waited %s in I/O calls that the hooks didn't see or that haven't "
                   "returned, most on %.200s.",
                   units_format(UNIT_NS, untimed_ns).text, query_subject_of(engine, heaviest));
}

static void check_waits(const struct gap_search *search)
{
    struct io_waits waits = measure_waits(search->engine);
    struct time_range range = search->overview.covered;
    int64_t least_ns =
        MAX(NOTABLE_WAIT_NS, (int64_t)((range.to_ns - range.from_ns) / NOTABLE_WAIT_FRACTION));

    /* The header's figure is of bytes, which a wait doesn't add to. */
    if (search->is_of_query)
        check_calls(search, &waits, least_ns);
    if (waits.in_faults_ns >= least_ns)
        unseen_add(search, GAP_HIDDEN,
                   "Threads waited %s for the disk in page faults; mapped files and swap are not "
                   "seen as I/O.",
                   units_format(UNIT_NS, waits.in_faults_ns).text);
    if (waits.for_requests_ns >= least_ns && !waits.has_requests)
        unseen_add(search, GAP_HIDDEN, "Threads waited %s for asynchronous I/O that no hook saw.",
                   units_format(UNIT_NS, waits.for_requests_ns).text);
    if (waits.in_polls_ns >= least_ns && !search->is_for_summary)
        unseen_add(search, GAP_NOTE,
                   "Threads also waited %s in poll for one descriptor, which is not I/O time.",
                   units_format(UNIT_NS, waits.in_polls_ns).text);
    if (!waits.has_calls && !profile_has(search->engine->profile, METRIC_WALL))
        unseen_add(search, GAP_NOTE,
                   "A call counts when it returns; with `-c wall,io`, dprof checks for others.");
    if (waits.has_requests)
        unseen_add(search, GAP_NOTE,
                   "Asynchronous requests overlap, and a linked one waits for those before it. "
                   "Cancelled ones, and those that post no completion, are left out.");
    free(waits.threads);
}

/* Only switch records tell when a thread was preempted. */
static void check_preemption(const struct gap_search *search)
{
    struct thread_usage usage = query_sum_usage(search->engine);

    if (search->is_of_query && !search->is_for_summary && unseen_is_polled(search) &&
        usage.states_ns[STATE_RUNNABLE] > MAX(NOTABLE_WAIT_NS, usage.states_ns[STATE_RUNNING] / 4))
        unseen_add(search, GAP_BLUR,
                   "Threads waited %s for a CPU, and some of that is in the times of calls.",
                   units_format(UNIT_NS, usage.states_ns[STATE_RUNNABLE]).text);
}

void io_find_gaps(const struct gap_search *search)
{
    const struct query_engine *engine = search->engine;
    const struct query_filter *only = &engine->query.only;
    const char *missed = session_get(&engine->profile->session, "io_missed");
    int64_t reused = profile_count(engine->profile, METRIC_IO_ESTIMATED, engine->query.range);
    int64_t unseen = query_sum_kept(engine, METRIC_IO_UNATTRIBUTED);

    if (unseen > NOTABLE_BYTES &&
        unseen >= query_sum_kept(engine, METRIC_IO_BYTES) / NOTABLE_BYTES_FRACTION)
        unseen_add(
            search, GAP_HIDDEN,
            "%s of I/O is unattributed: it comes from raw system calls, the loader, or programs "
            "without hooks.",
            units_format(UNIT_BYTES, unseen).text);
    if (!profile_has_exact(engine->profile, METRIC_IO_TIME))
        unseen_add(search, GAP_HIDDEN,
                   "Only the time that calls block is seen, as an estimate; the hooks (`-c "
                   "wall,io`, or the key a) and `-c wall,syscalls` count calls and bytes.");
    else
        check_preemption(search);
    if (*missed)
        unseen_add(search, GAP_HIDDEN, "Not all I/O is seen: %.400s.", missed);
    check_waits(search);
    if (reused && ((search->aspects & ASPECT_STACKS) || only->filter || only->module))
        unseen_add(
            search, GAP_BLUR,
            "I/O by stack is an estimate: %s short calls reused the stack of a similar call.",
            units_format(UNIT_COUNT, reused).text);
    if ((search->aspects & ASPECT_LATENCIES) && (only->filter || only->module))
        unseen_add(search, GAP_NOTE,
                   "Latencies and errors are not kept by stack, so a filter leaves them out.");
}
