#include "sampler/faults/fault_samples.h"

#include <errno.h>

#include "procfs/memory/resident.h"
#include "sampler/core/stack_walk.h"
#include "sampler/faults/brief_faults.h"
#include "sampler/faults/fault_budget.h"
#include "sampler/faults/fault_total.h"
#include "sampler/per_thread/thread_events.h"
#include "sampler/perf/backend.h"

enum {
    /* A full ring drops samples, which caps what a burst costs before the period has risen. */
    RING_BYTES = 4 << 20,
    LEAST_RING_BYTES = 32 * 1024,
    LEAST_RING_SAMPLES = 16,
    MOST_STACK_BYTES = 32 * 1024, /* a sample takes all of that in its ring */
    FIRST_THREADS = 16,           /* a target with no more has events from the start */
    CHECKS_PER_TICK = 16,
    TURN_FACTOR = 4, /* on the rate of samples, between two rests */
};

#define SAMPLE_HZ 300.0 /* about 0.5% of a core */
#define QUIET_NS (3 * NS_PER_S)
#define YOUNG_NS (20 * NS_PER_MS) /* most threads that end so soon are one of very many */

struct fault_thread {
    uint64_t count;      /* the kernel's, when last read */
    uint64_t checked_ns; /* when that was */
    uint64_t faulted_ns; /* when it was last known to have faults; 0 while it needs no event */
};

struct fault_samples {
    struct perf_source source;
    struct thread_events events;
    struct brief_faults brief;
    struct fault_budget budget;
    struct fault_total total;
    size_t next_checked;
    uint64_t next_check_ns;
};

struct fault_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time_ns;
    uint64_t address;
    uint64_t id;      /* of the event that dprof opened, even if this one was inherited from it */
    uint64_t words[]; /* the user's registers and stack */
};

size_t fault_samples_thread_bytes(void)
{
    return sizeof(struct fault_thread);
}

static struct fault_thread *fault_thread(const struct thread *thread)
{
    return thread->slots[THREAD_SLOT_FAULTS];
}

static bool has_faults(const struct thread *thread)
{
    return fault_thread(thread)->faulted_ns != 0;
}

static void deliver(struct fault_samples *faults, const struct fault_record *record,
                    uint32_t period, uint64_t own_ns)
{
    struct sampler *sampler = faults->source.sampler;
    struct thread *thread = target_thread(&sampler->target, (pid_t)record->tid);
    uint32_t weight =
        fault_budget_count(&faults->budget, period, perf_ring_local_time(record->time_ns));

    if (!thread || !period || sampler->is_muted || record->words[0] == PERF_SAMPLE_REGS_ABI_NONE)
        return;

    struct perf_user_state user = perf_ring_decode_user(record->words);
    struct sample stack = sampler_user_sample(
        sampler, thread, sampler_unwind(sampler, thread, &user.registers, user.stack, 0));

    /* During an exec, the registers are still those of the old program. */
    if (!stack.frame_count)
        return;
    fault_thread(thread)->faulted_ns = MAX(fault_thread(thread)->faulted_ns, own_ns);
    faults->total.delivered += weight;
    sampler->sink.fault(sampler->sink.context, &stack, record->address, weight);
}

/* A thread that has an event of its own goes by that, and not by an inherited one. */
static void handle(void *context, const void *bytes, uint64_t time_ns, int cpu)
{
    struct fault_samples *faults = context;
    const struct fault_record *record = bytes;

    (void)cpu;
    if (record->header.type != PERF_RECORD_SAMPLE)
        return;

    uint32_t inherited_period = brief_faults_count(&faults->brief, record->id);

    if (!inherited_period)
        deliver(faults, record, thread_events_count(&faults->events, (pid_t)record->tid, time_ns),
                time_ns);
    else if (!thread_events_period(&faults->events, (pid_t)record->tid))
        deliver(faults, record, inherited_period, 0);
}

/* Returns whether that took a reading. */
static bool check_thread(struct fault_samples *faults, const struct thread *thread, uint64_t now_ns)
{
    struct fault_thread *own = fault_thread(thread);
    bool is_quiet = own->faulted_ns && now_ns > own->faulted_ns + QUIET_NS;
    bool may_have_faulted = !own->faulted_ns && thread->active_ns >= own->checked_ns &&
                            now_ns > thread->start_ns + YOUNG_NS;
    struct fault_counts counts;

    if (!is_quiet && !may_have_faulted)
        return false;
    if (!procfs_read_faults(thread->process->pid, thread->tid, &counts))
        return true;
    if (is_quiet)
        thread_events_remove(&faults->events, thread->tid);
    own->faulted_ns = !is_quiet && counts.own != own->count ? now_ns : 0;
    own->count = counts.own;
    own->checked_ns = now_ns;
    if (own->faulted_ns)
        faults->events.covered_change_count = 0;
    return true;
}

static bool rests(struct fault_samples *faults, uint64_t now_ns)
{
    struct fault_budget *budget = &faults->budget;

    if (budget->rest_until_ns && now_ns >= budget->rest_until_ns)
        fault_budget_end_rest(
            budget, fault_total_count_missed(&faults->total, faults->source.sampler), now_ns);
    if (!budget->rest_until_ns && fault_budget_review(budget, faults->events.busy_count, now_ns)) {
        thread_events_review(&faults->events, TURN_FACTOR, now_ns);
        thread_events_close(&faults->events);
        brief_faults_close(&faults->brief);
    }
    return budget->rest_until_ns != 0;
}

static uint64_t run(struct perf_source *source, uint64_t drained_ns)
{
    struct fault_samples *faults = (struct fault_samples *)source;
    const struct target *target = &source->sampler->target;
    uint64_t now_ns = clock_now_ns();
    bool is_due = now_ns >= faults->next_check_ns;

    (void)drained_ns;
    if (rests(faults, now_ns))
        return UINT64_MAX;
    for (size_t i = 0, readings = 0;
         is_due && i < target->threads.count && readings < CHECKS_PER_TICK; i++)
        readings += check_thread(
            faults, target->threads.items[faults->next_checked++ % target->threads.count], now_ns);
    if (is_due)
        faults->next_check_ns = now_ns + NS_PER_S / 10;
    thread_events_run(&faults->events,
                      fault_budget_is_behind(&faults->budget, now_ns) ? TURN_FACTOR : 1, now_ns);
    brief_faults_review(&faults->brief, now_ns);
    if (faults->events.cause)
        source->sampler->lack_of_faults = faults->events.cause == ENOMEM
                                              ? "`ulimit -l` leaves no room for their buffers"
                                              : "some threads could not be given perf events";
    return UINT64_MAX;
}

static void stop(struct perf_source *source, uint64_t drained_ns)
{
    struct fault_samples *faults = (struct fault_samples *)source;

    (void)drained_ns;
    thread_events_close(&faults->events);
    brief_faults_close(&faults->brief);
    perf_stream_discard(source->streams);
    fault_total_skip(&faults->total);
}

/* A thread's start-up is over before dprof could open an event, unless it has much to do. */
static void thread_started(struct perf_source *source, const struct thread *parent,
                           struct thread *thread, uint64_t time_ns)
{
    struct fault_samples *faults = (struct fault_samples *)source;

    if (!faults->budget.rest_until_ns)
        brief_faults_note_start(&faults->brief, parent, thread, time_ns);
    if (source->sampler->target.threads.count <= FIRST_THREADS)
        faults->next_check_ns = MIN(faults->next_check_ns, time_ns + 2 * YOUNG_NS);
}

static void thread_gone(struct perf_source *source, struct thread *thread, bool has_ended)
{
    struct fault_samples *faults = (struct fault_samples *)source;

    if (has_ended)
        brief_faults_note_end(&faults->brief, thread, clock_now_ns());
    thread_events_remove(&faults->events, thread->tid);
}

static void flush(struct perf_source *source, uint64_t end_ns, bool is_final)
{
    struct fault_samples *faults = (struct fault_samples *)source;

    if (is_final || !fault_budget_is_behind(&faults->budget, end_ns))
        fault_total_reconcile(&faults->total, source->sampler, end_ns, is_final);
}

static void clear(struct perf_source *source)
{
    thread_events_free(&((struct fault_samples *)source)->events);
    brief_faults_close(&((struct fault_samples *)source)->brief);
}

void fault_samples_start(struct sampler *sampler)
{
    static const struct perf_source_ops ops = {.run = run,
                                               .stop = stop,
                                               .thread_started = thread_started,
                                               .thread_gone = thread_gone,
                                               .flush = flush,
                                               .clear = clear};
    struct fault_samples *faults = perf_backend_add_source(sampler, &ops, sizeof *faults);
    struct perf_source *source = &faults->source;
    struct perf_event_attr *attributes = &faults->events.attributes;

    source->streams->reader = (struct perf_reader){
        .handle = handle, .context = faults, .time_from_end = 2 * sizeof(uint64_t)};
    faults->events = (struct thread_events){.source = source,
                                            .stream = source->streams,
                                            .sample_hz = SAMPLE_HZ,
                                            .wants = has_faults,
                                            .has_random_periods = true};
    thread_events_describe(&faults->events, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);
    attributes->sample_type &= ~(uint64_t)(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW);
    attributes->sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_ID;
    if (perf_source_map(source, source->streams, RING_BYTES, LEAST_RING_BYTES))
        attributes->sample_stack_user = (uint32_t)MIN(
            MOST_STACK_BYTES, vec_last(&source->streams->rings).size_bytes / LEAST_RING_SAMPLES);
    faults->brief = (struct brief_faults){
        .source = source, .stream = source->streams, .attributes = *attributes};
    for (size_t i = 0; i < MIN(sampler->target.threads.count, FIRST_THREADS); i++)
        fault_thread(sampler->target.threads.items[i])->faulted_ns = clock_now_ns();
    fault_total_reconcile(&faults->total, sampler, 0, false);
    attributes->enable_on_exec = sampler->launched_pid != 0;
    run(source, clock_now_ns());
    attributes->enable_on_exec = false;
}
