#include "sampler/sched/switch_records.h"

#include <errno.h>
#include <sys/utsname.h>

#include "sampler/offcpu/switches.h"
#include "sampler/sched/budget.h"

enum {
    RING_BYTES = 512 * 1024,
    LEAST_RING_BYTES = 16 * 1024,
    MAX_FDS = 1 << 15,
    FDS_PER_TICK = 2048,
    WINDOW_PER_OPENING = 10, /* of their costs */
    OUT_FLAGS = PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
};

/* What they cost the target, as measured in a virtual machine. */
#define INHERITING_COST_NS 1500.0 /* for each CPU */
#define OPENING_COST_NS 2000.0    /* likewise */
#define CALM_SHARE 0.7            /* of the budget */
#define FIRST_CREDIT_NS ((double)(4 * NS_PER_MS))
/* Many short windows stand for a changing program better than a few long ones. */
#define WINDOW_NS ((double)(150 * NS_PER_MS))
#define MEASURING_CREDIT_NS ((double)(15 * NS_PER_MS)) /* at most */
#define LEAST_REST_NS (200 * NS_PER_MS)
#define LONGEST_REST_NS (3 * NS_PER_S)
#define COVER_INTERVAL_NS (100 * NS_PER_MS)

struct switch_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t time_ns;
};

static void end_records(struct switch_records *records, uint64_t time_ns)
{
    vec_for_each_value (struct thread *, thread, &records->source->sampler->target.threads)
        switches_end(records->state, thread, time_ns);
}

/* The next record in the CPU's ring, if it is there yet, says how the run ends. */
static void foresee_wait(const struct switch_records *records, struct thread *thread,
                         const struct switch_record *record, int cpu)
{
    vec_for_each (const struct perf_ring, ring, &records->stream->rings) {
        struct switch_record next;

        if (ring->cpu == cpu && perf_ring_copy_second(ring, &next, sizeof next) &&
            next.header.type == PERF_RECORD_SWITCH && next.tid == record->tid &&
            (next.header.misc & OUT_FLAGS) == PERF_RECORD_MISC_SWITCH_OUT)
            switches_foresee_wait(thread, next.time_ns - record->time_ns);
    }
}

static void handle_record(void *context, const void *bytes, uint64_t time_ns, int cpu)
{
    struct switch_records *records = context;
    const struct switch_record *record = bytes;
    uint16_t flags = record->header.misc;

    if (record->header.type != PERF_RECORD_SWITCH)
        return;

    struct thread *thread = target_thread(&records->source->sampler->target, (pid_t)record->tid);

    records->credit.left_ns -= BUDGET_RECORD_NS;
    if (!thread || !offcpu_thread(thread)->has_records)
        return;
    if (offcpu_thread(thread)->place == PLACE_PREEMPTED)
        foresee_wait(records, thread, record, cpu);
    if (flags & PERF_RECORD_MISC_SWITCH_OUT)
        switches_note_out(records->state, thread, time_ns, cpu,
                          flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT);
    else
        switches_note_in(records->state, thread, time_ns, cpu);
}

static void note_overflow(void *context, uint64_t time_ns)
{
    struct switch_records *records = context;

    records->has_overflowed = true;
    end_records(records, time_ns);
}

static void look_ahead(void *context)
{
    struct switch_records *records = context;
    const struct perf_event_header *header;
    uint64_t at;

    vec_for_each (struct perf_ring, ring, &records->stream->rings) {
        for (perf_ring_refresh(ring); (header = perf_ring_scan(ring, &at));) {
            uint64_t ids = perf_ring_word_at(ring, at + offsetof(struct switch_record, pid));
            struct thread *thread =
                header->type == PERF_RECORD_SWITCH
                    ? target_thread(&records->source->sampler->target, (pid_t)(ids >> 32))
                    : NULL;

            if (thread)
                offcpu_thread(thread)->latest_switch_ns =
                    MAX(offcpu_thread(thread)->latest_switch_ns,
                        perf_ring_local_time(
                            perf_ring_word_at(ring, at + offsetof(struct switch_record, time_ns))));
        }
    }
}

/* The records of earlier kernels don't say whether a thread blocked or was preempted. */
static bool tells_preemption(void)
{
    struct utsname system;

    return !uname(&system) && strverscmp(system.release, "4.17") >= 0;
}

void switch_records_init(struct switch_records *records)
{
    records->stream->reader =
        (struct perf_reader){.handle = handle_record,
                             .note_overflow = note_overflow,
                             .context = records,
                             .time_from_end = sizeof(uint64_t),
                             .largest_bytes = 4 * sizeof(struct switch_record)};
    records->state->look_ahead = look_ahead;
    records->state->context = records;
    records->credit = (struct sched_credit){FIRST_CREDIT_NS, clock_now_ns()};
    records->rest_ns = LEAST_REST_NS;
    records->is_refused = !tells_preemption();
}

/* A thread that starts meanwhile may inherit events and get its own too, which does no harm. */
static void cover_threads(struct switch_records *records, uint64_t now_ns)
{
    struct target *target = &records->source->sampler->target;
    struct perf_event_attr attributes =
        perf_source_describe(records->source, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    size_t limit = MIN(records->fds.count + FDS_PER_TICK, MAX_FDS);

    attributes.context_switch = attributes.inherit = 1;
    records->next_cover_ns = now_ns + COVER_INTERVAL_NS;
    vec_for_each_value (struct thread *, thread, &target->threads) {
        struct offcpu_thread *own = offcpu_thread(thread);

        if (own->has_records || own->records_ns >= records->opened_ns)
            continue;
        if (records->fds.count >= limit)
            return;
        own->records_ns = now_ns;

        int cause = perf_source_open(records->source, records->stream, attributes, thread->tid,
                                     NULL, &records->fds);

        records->is_refused |= cause == EINVAL;
        if (cause == EMFILE || cause == EINVAL)
            break;
        if (!cause)
            switches_begin(records->state, thread);
    }
    records->covered_change_count = target->change_count;
}

static bool may_open(const struct switch_records *records, double share, uint64_t now_ns)
{
    const struct sched_load *load = records->load;
    double cpu_count = (double)records->source->events->rings.count;
    double cost_share =
        (load->switch_hz * 2 * BUDGET_RECORD_NS + load->start_hz * cpu_count * INHERITING_COST_NS) /
        NS_PER_S;
    double opening_ns =
        (double)records->source->sampler->target.threads.count * cpu_count * OPENING_COST_NS;
    double window_ns =
        MIN(cost_share * WINDOW_NS + opening_ns * WINDOW_PER_OPENING, MEASURING_CREDIT_NS);

    if (records->is_refused || records->credit.left_ns <= 0)
        return false;
    if (cost_share < CALM_SHARE * share * load->cores)
        return now_ns >= records->closed_until_ns;
    return records->state->wants_records && records->credit.left_ns >= window_ns;
}

static void open_events(struct switch_records *records, uint64_t now_ns)
{
    if (!perf_source_map(records->source, records->stream, RING_BYTES, LEAST_RING_BYTES)) {
        records->is_refused = true;
        return;
    }
    perf_stream_discard(records->stream);
    records->is_open = true;
    records->opened_ns = now_ns;
    cover_threads(records, now_ns);
}

void switch_records_close(struct switch_records *records, uint64_t drained_ns)
{
    records->credit.left_ns -= OPENING_COST_NS * (double)records->fds.count;
    perf_source_close(records->source, &records->fds);
    end_records(records, drained_ns);
    perf_stream_discard(records->stream);
    records->is_open = records->has_overflowed = records->state->wants_records = false;
}

void switch_records_run(struct switch_records *records, double share, uint64_t drained_ns)
{
    uint64_t now_ns = clock_now_ns();
    bool is_current = now_ns < drained_ns + OFFCPU_SILENCE_NS / 10;

    sched_credit_renew(&records->credit, records->load, share, now_ns);
    if (records->is_open && (records->has_overflowed || records->credit.left_ns < 0)) {
        switch_records_close(records, drained_ns);
        records->rest_ns = now_ns > records->opened_ns + LONGEST_REST_NS
                               ? LEAST_REST_NS
                               : MIN(2 * records->rest_ns, LONGEST_REST_NS);
        records->closed_until_ns = now_ns + records->rest_ns / 2;
    } else if (!is_current) {
        return;
    } else if (!records->is_open && may_open(records, share, now_ns)) {
        open_events(records, now_ns);
    } else if (records->is_open && now_ns >= records->next_cover_ns &&
               records->covered_change_count != records->source->sampler->target.change_count) {
        cover_threads(records, now_ns);
    }
}

void switch_records_note_start(struct switch_records *records, const struct thread *parent,
                               struct thread *thread, uint64_t time_ns)
{
    if (!parent || !offcpu_thread(parent)->has_records ||
        time_ns < offcpu_thread(parent)->records_ns)
        return;
    records->credit.left_ns -= INHERITING_COST_NS * (double)records->stream->rings.count;
    switches_begin_at_birth(thread, time_ns);
}
