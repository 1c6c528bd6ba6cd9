#include "collect/io/uring_events.h"

#include "abi/uring.h"
#include "arch/timestamp.h"
#include "collect/io/async_io.h"
#include "collect/record/symbol_records.h"
#include "sampler/uring/uring_trace.h"
#include "store/io_object.h"

enum {
    FIRST_SEARCH_TICK = 4, /* of a process's life; each search comes four times as late */
    MAX_STEPS = 1 << 20,
    MAX_SUBMITTERS = 1 << 16,
};

struct traced_step {
    struct uring_event event;
    uint32_t site;      /* if it has a stack */
    uint64_t timestamp; /* from the first reading that it is there at */
};

static uint32_t add_stack(struct recorder *recorder, const struct sample *sample)
{
    struct catalog *catalog = &recorder->persistent.catalog;
    uint32_t stack = sample->is_whole ? 0 : symbol_records_marker(catalog, 0, MARKER_TRUNCATED);

    for (size_t i = sample->frame_count; i--;) {
        struct code_frame frame = sample->frames[i];
        size_t known_count = catalog_count(catalog, TABLE_FRAME);

        if (frame.module->is_hooks)
            continue;

        uint32_t id =
            catalog_add_frame(catalog, symbol_records_module(catalog, frame.module), frame.offset);

        if (id == known_count && frame.module->state == MODULE_LOADED)
            symbolizer_request(recorder->symbolizer, frame);
        stack = catalog_add_stack(catalog, stack, id);
    }
    return stack;
}

static void queue_step(void *context, const struct uring_event *event, const struct sample *sample)
{
    struct uring_events *rings = context;
    struct hook_feed *feed = rings->io->base.feed;
    struct traced_step step = {.event = *event};

    if (sample)
        step.site = persistent_site(
            feed->persistent,
            recorder_persistent_thread(feed->recorder, sample->thread, event->pid, event->tid, ""),
            add_stack(feed->recorder, sample));
    if (rings->steps.count < MAX_STEPS)
        vec_push(&rings->steps, step);
    else
        feed->dropped++;
}

/* Of a few tries, it takes the one that was least interrupted. */
static struct moment read_moment(const struct hook_feed *feed)
{
    struct moment best = {0};
    uint64_t least_ns = UINT64_MAX;

    for (int i = 0; i < 3; i++) {
        uint64_t start_ns = clock_now_ns();
        uint64_t timestamp = timestamp_read(feed_wants(feed, HOOK_USES_COUNTER), true);
        uint64_t elapsed_ns = clock_now_ns() - start_ns;

        if (elapsed_ns < least_ns)
            best = (struct moment){start_ns + elapsed_ns / 2, timestamp};
        least_ns = MIN(least_ns, elapsed_ns);
    }
    return best;
}

static bool start_tracing(struct uring_events *rings, const struct feed_process *process,
                          struct error *error)
{

    struct hook_feed *feed = rings->io->base.feed;

    if (!feed_wants(feed, HOOK_TRACES_RINGS))
        return error_set(error, "its tracepoints need root");
    if (!rings->trace) {
        rings->read = read_moment(feed);
        rings->trace = uring_trace_create(feed->sampler, (struct uring_sink){queue_step, rings},
                                          feed_wants(feed, HOOK_IS_EXACT), error);
        rings->io->base.has_events = rings->io->base.is_busy = rings->trace != NULL;
    }
    return rings->trace && (!process->has_inner_pid || error_set(error, "the process has ended")) &&
           uring_trace_attach(rings->trace, (pid_t)process->owner.pid, error);
}

/* A ring that has only been found may be idle, and may be liburing's. */
static void meet_rings(struct uring_events *rings, struct feed_process *process, bool has_library,
                       bool is_late)
{
    struct recorder *recorder = rings->io->base.feed->recorder;
    struct io_process *own = consumer_process(&rings->io->base, process);
    const char *name = process->owner.name;
    struct error error;

    if (own->rings)
        return;
    own->rings = start_tracing(rings, process, &error) ? RINGS_ARE_TRACED : RINGS_ARE_UNTRACED;
    if (own->rings == RINGS_ARE_UNTRACED && has_library)
        recorder_notice(recorder, NULL,
                        "latencies of io_uring in %s are upper bounds, and "
                        "only liburing's requests are seen, since %s",
                        name, error.message);
    else if (own->rings == RINGS_ARE_UNTRACED)
        recorder_notice(recorder, "io_missed",
                        "%s has an io_uring, and any I/O that bypasses the "
                        "shared liburing can't be seen, since %s",
                        name, error.message);
    else if (is_late)
        recorder_notice(
            recorder, "io_missed",
            "%s had an io_uring before it was traced, so any requests until then are missing",
            name);
}

void uring_events_answer(struct uring_events *rings, struct feed_thread *thread)
{
    struct io_process *own = consumer_process(&rings->io->base, thread->process);

    meet_rings(rings, thread->process, thread->record.fields.kind, false);
    SHARED_RELEASE(thread->cursor.slot->rings_answer, own->rings);
}

void uring_events_search(struct uring_events *rings, struct feed_process *process)
{
    struct hook_feed *feed = rings->io->base.feed;
    struct io_process *own = consumer_process(&rings->io->base, process);

    if (own->rings || process->is_replaced || process->has_inner_pid || feed->is_stopped ||
        ++own->tick_count < MAX(own->searched_tick * 4, FIRST_SEARCH_TICK))
        return;
    own->searched_tick = own->tick_count;

    bool had_ring = own->has_ring;

    /* liburing's hooks speak up only at the first submission, so one more search leaves them time.
     */
    own->has_ring = uring_trace_finds_ring((pid_t)process->owner.pid);
    if (own->has_ring && (had_ring || feed_wants(feed, HOOK_TRACES_RINGS)))
        meet_rings(rings, process, false, true);
}

static int compare_steps(const void *left_item, const void *right_item)
{
    const struct uring_event *left = &((const struct traced_step *)left_item)->event;
    const struct uring_event *right = &((const struct traced_step *)right_item)->event;

    return left->time_ns != right->time_ns ? COMPARE(left->time_ns, right->time_ns)
                                           : COMPARE(left->step, right->step);
}

/* A request may come a microsecond after its file's opening. The hooks' rounded rate is too coarse
 * to keep that order, so the rate is measured from one reading to the next. */
static void timestamp_steps(struct uring_events *rings, size_t first, struct moment now)
{
    double cycles_per_ns =
        (double)(now.timestamp - rings->read.timestamp) / (double)MAX(now.ns - rings->read.ns, 1);

    for (size_t i = first; i < rings->steps.count; i++) {
        struct traced_step *step = &rings->steps.items[i];
        uint64_t age_ns = now.ns - MIN(step->event.time_ns, now.ns);

        step->timestamp = now.timestamp - (uint64_t)((double)age_ns * cycles_per_ns);
    }
    rings->read = now;
}

void uring_events_read(struct uring_events *rings)
{

    struct hook_feed *feed = rings->io->base.feed;

    if (!rings->trace)
        return;
    rings->steps.count -= rings->next;
    if (rings->next)
        memmove(rings->steps.items, rings->steps.items + rings->next,
                rings->steps.count * sizeof *rings->steps.items);
    feed->dropped += (int64_t)uring_trace_read(rings->trace);
    timestamp_steps(rings, rings->sorted_count - rings->next, read_moment(feed));
    rings->next = 0;
    vec_sort(&rings->steps, compare_steps);
    rings->sorted_count = rings->steps.count;
}

static uint32_t find_site(struct uring_events *rings, const struct uring_event *event)
{
    struct hook_feed *feed = rings->io->base.feed;
    struct persistent *persistent = feed->persistent;
    uint32_t site = (uint32_t)map_get(&rings->sites, (uint64_t)event->tid);

    if (site)
        return site;

    struct thread *sampled = target_thread(&feed->sampler->target, event->tid);

    return persistent_site(
        persistent, recorder_persistent_thread(feed->recorder, sampled, event->pid, event->tid, ""),
        symbol_records_marker(&persistent->catalog, 0, MARKER_UNKNOWN));
}

static void submit(struct uring_events *rings, struct io_process *own,
                   const struct uring_event *event, uint64_t timestamp)
{
    struct request request = {
        .timestamp = timestamp,
        .alias = event->key,
        .site = find_site(rings, event),
        .fd = HOOK_REGISTERED_FILE,
        .operation = uring_operation((uint32_t)event->value) | IO_IS_ASYNCHRONOUS,
        .reuses_stack = map_get(&rings->stacked, (uint64_t)event->tid) != event->request};

    map_remove(&rings->stacked, (uint64_t)event->tid);
    rings->io->base.feed->dropped += !requests_add(&own->requests, event->request, request, false);
}

static void take_stack(struct uring_events *rings, struct request *request, struct traced_step step)
{
    if (rings->sites.count == MAX_SUBMITTERS) {
        map_free(&rings->sites);
        map_free(&rings->stacked);
    }
    map_put(&rings->sites, (uint64_t)step.event.tid, step.site);
    if (request) {
        request->site = step.site;
        request->reuses_stack = false;
    } else if (step.event.request) {
        map_put(&rings->stacked, (uint64_t)step.event.tid, step.event.request);
    }
}

static void apply(struct uring_events *rings, struct traced_step step)
{
    const struct uring_event *event = &step.event;
    struct feed_process *process =
        map_get_pointer(&rings->io->base.feed->processes_by_pid, (uint64_t)event->pid);

    if (!process)
        return;

    struct io_process *own = consumer_process(&rings->io->base, process);
    uint64_t key =
        event->request ? event->request : map_get(&own->requests.keys_by_alias, event->key);
    struct request *request = requests_find(&own->requests, key);

    own->rings = RINGS_ARE_TRACED;
    if (event->step == URING_SUBMITTED) {
        submit(rings, own, event, step.timestamp);
    } else if (event->step == URING_HAS_STACK) {
        take_stack(rings, request, step);
    } else if (event->step == URING_HAS_FILE && request && !request->object) {
        request->fd = event->value;
        async_io_name_request(rings->io, process, request);
    } else if (event->step == URING_COMPLETED && !(event->flags & URING_IS_NOTICE)) {
        async_io_complete(
            rings->io, process, key,
            (struct completion){step.timestamp, event->value,
                                event->flags & URING_HAS_MORE ? COMPLETE_HAS_MORE : 0});
    }
}

void uring_events_apply(struct uring_events *rings, uint64_t last_timestamp)
{

    for (; rings->next < rings->sorted_count; rings->next++) {
        struct traced_step step = rings->steps.items[rings->next];

        if (step.timestamp > last_timestamp)
            return;
        apply(rings, step);
    }
}

void uring_events_copy_ids(struct uring_events *rings, struct catalog_copy *copy)
{
    for (size_t i = rings->next; i < rings->steps.count; i++)
        persistent_keep(copy, TABLE_SERIES, &rings->steps.items[i].site);
    for (size_t i = 0; i < rings->sites.capacity; i++)
        rings->sites.slots[i].value =
            catalog_copy_entry(copy, TABLE_SERIES, (uint32_t)rings->sites.slots[i].value);
}

void uring_events_free(struct uring_events *rings)
{
    uring_trace_destroy(rings->trace);
    vec_free(&rings->steps);
    map_free(&rings->sites);
    map_free(&rings->stacked);
}
