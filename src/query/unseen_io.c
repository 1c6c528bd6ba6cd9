/* Gaps in I/O: what the hooks saw, against the bytes and the waits that the kernel counted. */
#include "query/unseen_checks.h"

#include "base/clock.h"
#include "query/io_sums.h"

enum {
    NOTABLE_BYTES = 1 << 20, /* the loader reads less */
    NOTABLE_BYTES_FRACTION = 100,
    NOTABLE_WAIT_FRACTION = 10,
};

#define NOTABLE_WAIT_NS ((int64_t)(250 * NS_PER_MS)) /* a start from a cold cache takes less */

struct io_waits {
    int64_t in_faults_ns;
    int64_t for_requests_ns;
    bool has_requests; /* the hooks saw some */
};

static struct io_waits measure_waits(const struct query_engine *engine)
{
    const struct catalog *catalog = &engine->profile->catalog;
    struct io_waits waits = {0};

    for (uint32_t id = 1; id < engine->series_flags.count; id++) {
        const struct series_def *series = catalog_series(catalog, id);
        int64_t value = engine->sums.values.items[id];

        if (value && series->metric == METRIC_IO_COUNT)
            waits.has_requests |= (io_sums_operation_of(catalog, id) & IO_IS_ASYNCHRONOUS) != 0;
        if (!value || series->metric != METRIC_WAIT)
            continue;

        enum thread_state state = query_state_of(engine, id);
        const char *subject = query_subject_of(engine, id);
        int64_t *sum = state == STATE_DISK && !strcmp(subject, "page fault") ? &waits.in_faults_ns
                       : state == STATE_IO_WAIT && !strcmp(subject, "asynchronous I/O")
                           ? &waits.for_requests_ns
                           : NULL;

        if (sum && query_matches_thread(&engine->query.only, catalog, series->thread))
            *sum = cells_add(*sum, value);
    }
    return waits;
}

static void check_waits(const struct inquiry *inquiry)
{
    struct io_waits waits = measure_waits(inquiry->engine);
    struct time_range range = inquiry->overview.covered;
    int64_t least_ns =
        MAX(NOTABLE_WAIT_NS, (int64_t)((range.to_ns - range.from_ns) / NOTABLE_WAIT_FRACTION));

    if (waits.in_faults_ns >= least_ns)
        unseen_add(inquiry, GAP_HIDDEN,
                   "Threads waited %s for the disk in page faults; mapped files and swap are not "
                   "seen as I/O.",
                   units_format(UNIT_NS, waits.in_faults_ns).text);
    if (waits.for_requests_ns >= least_ns && !waits.has_requests)
        unseen_add(inquiry, GAP_HIDDEN, "Threads waited %s for asynchronous I/O that no hook saw.",
                   units_format(UNIT_NS, waits.for_requests_ns).text);
    if (waits.has_requests)
        unseen_add(inquiry, GAP_NOTE,
                   "Asynchronous requests overlap, and a linked one waits for those before it. "
                   "Cancelled ones, and those that post no completion, are left out.");
}

void unseen_check_io(const struct inquiry *inquiry)
{
    const struct query_engine *engine = inquiry->engine;
    const struct narrowing *only = &engine->query.only;
    const char *missed = session_get(&engine->profile->session, "io_missed");

    if (!(inquiry->aspects & ASPECT_IO))
        return;

    int64_t borrowed = profile_count(engine->profile, METRIC_IO_ESTIMATED, engine->query.range);
    int64_t unseen = query_sum_kept(engine, METRIC_IO_UNATTRIBUTED);

    if (unseen > NOTABLE_BYTES &&
        unseen >= query_sum_kept(engine, METRIC_IO_BYTES) / NOTABLE_BYTES_FRACTION)
        unseen_add(inquiry, GAP_HIDDEN,
                   "%s of I/O is unattributed: it is of raw system calls, the loader, or programs "
                   "without hooks.",
                   units_format(UNIT_BYTES, unseen).text);
    if (*missed)
        unseen_add(inquiry, GAP_HIDDEN, "Not all I/O is seen: %.400s.", missed);
    check_waits(inquiry);
    if (borrowed && ((inquiry->aspects & ASPECT_STACKS) || only->filter || only->module))
        unseen_add(inquiry, GAP_BLUR,
                   "I/O by stack is an estimate: %s quick calls borrowed that of a like one.",
                   units_format(UNIT_COUNT, borrowed).text);
    if ((inquiry->aspects & ASPECT_LATENCIES) && (only->filter || only->module))
        unseen_add(inquiry, GAP_NOTE,
                   "Latencies and errors are not kept by stack, so a filter leaves them out.");
}
