#include "sampler/per_thread/thread_events.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "arch/sampled_registers.h"
#include "base/hash.h"

enum {
    RING_BYTES = 4 << 20,
    LEAST_RING_BYTES = 512 * 1024,
    MAX_FDS = 4096,
    FDS_AT_ONCE = 512,
    FDS_PER_S = 200,
    SAMPLES_PER_PERIOD = 32,
    MOST_DRAWN_PERIOD = 8192,
    LEAST_BURST = 8, /* of samples, before a period is raised early */
};

#define REVIEW_INTERVAL_NS (200 * NS_PER_MS)
#define IDLE_NS (10 * NS_PER_S) /* after which a thread gives way to others */
/* While many threads start, only older ones get events. */
#define SETTLED_AGE_NS (100 * NS_PER_MS)

struct sampled_thread {
    event_fds fds;
    uint32_t period;
    uint32_t old_period;   /* before `since_ns` */
    uint32_t sample_count; /* since `since_ns` */
    uint32_t all_count;
    uint64_t since_ns;
    uint64_t sampled_ns;
    double event_hz;
    bool is_refused;
};

void thread_events_describe(struct thread_events *events, uint32_t type, uint64_t config)
{
    events->attributes = perf_source_describe(events->source, type, config);
    events->attributes.sample_type |=
        PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    events->attributes.sample_regs_user = arch_perf_register_mask();
    events->attributes.sample_stack_user = events->source->events->stack_bytes;
    events->opening_credit = FDS_AT_ONCE;
    events->thread_hz = events->sample_hz;
}

struct stack_record thread_events_parse(const void *record)
{
    const struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t time_ns;
        uint64_t kernel_count;
        uint64_t words[];
    } *sample = record;
    const uint32_t *raw_bytes = (const void *)(sample->words + sample->kernel_count);
    const uint8_t *raw = (const uint8_t *)(raw_bytes + 1);
    const uint64_t *user = (const void *)(raw + *raw_bytes);

    return (struct stack_record){.tid = (pid_t)sample->tid,
                                 .kernel_frames = sample->words,
                                 .kernel_count = sample->kernel_count,
                                 .raw = raw,
                                 .raw_bytes = *raw_bytes,
                                 .user = *user == PERF_SAMPLE_REGS_ABI_NONE ? NULL : user};
}

/* Two primes take turns, so that samples can't keep to some steps of a loop. */
static uint32_t choose_period(const struct sampled_thread *sampled, double events_per_sample)
{
    static const uint32_t periods[][2] = {{1, 1},       {7, 11},      {13, 17},     {29, 31},
                                          {59, 61},     {127, 131},   {251, 257},   {509, 521},
                                          {1021, 1031}, {2039, 2053}, {4093, 4099}, {8191, 8209}};
    size_t i = 0;

    while (i + 1 < ARRAY_COUNT(periods) && periods[i][0] < events_per_sample)
        i++;
    /* A shorter period needs room to spare, or it would change back and forth. */
    while (periods[i][1] < sampled->period && periods[i][0] < 1.5 * events_per_sample)
        i++;
    return periods[i][sampled->all_count / SAMPLES_PER_PERIOD % 2];
}

/* A change starts the count again, so a few periods would each keep to the same steps. */
static uint32_t draw_period(const struct sampled_thread *sampled, double events_per_sample)
{
    uint32_t least = (uint32_t)MIN(events_per_sample, MOST_DRAWN_PERIOD * 2 / 3.0) + 1;
    uint64_t random = hash_mix(least, sampled->all_count / SAMPLES_PER_PERIOD);

    return least + (uint32_t)(random % (least / 2 + 1));
}

static void review(const struct thread_events *events, struct sampled_thread *sampled,
                   uint64_t now_ns)
{
    double event_hz = (double)sampled->sample_count * sampled->period * NS_PER_S /
                      (double)MAX(now_ns - sampled->since_ns, NS_PER_MS);

    sampled->event_hz = MAX(event_hz, (sampled->event_hz + event_hz) / 2);
    sampled->sample_count = 0;
    sampled->since_ns = now_ns;

    uint64_t period = (events->has_random_periods ? draw_period : choose_period)(
        sampled, sampled->event_hz / events->thread_hz);

    for (size_t i = 0; period != sampled->period && i < sampled->fds.count; i++)
        ioctl(sampled->fds.items[i], PERF_EVENT_IOC_PERIOD, &period);
    sampled->old_period = sampled->period;
    sampled->period = (uint32_t)period;
}

static void close_thread(struct thread_events *events, struct sampled_thread *sampled)
{
    events->fd_count -= sampled->fds.count;
    perf_source_close(events->source, &sampled->fds);
}

static struct sampled_thread *sampled_at(const struct thread_events *events, size_t slot)
{
    return (struct sampled_thread *)(uintptr_t)events->threads.slots[slot].value;
}

/* The threads that are sampled whole take what they need, and the others share the rest. */
void thread_events_review(struct thread_events *events, double cores, uint64_t now_ns)
{
    double left_hz = events->sample_hz * cores;
    double busy_count = 0;

    for (size_t i = 0; i < events->threads.capacity; i++) {
        struct sampled_thread *sampled = sampled_at(events, i);

        if (!sampled || !sampled->fds.count)
            continue;
        review(events, sampled, now_ns);
        if (sampled->event_hz > events->thread_hz / 2)
            busy_count++;
        else
            left_hz -= sampled->event_hz;
        if (events->fd_count >= MAX_FDS && now_ns > sampled->sampled_ns + IDLE_NS)
            close_thread(events, sampled);
    }
    events->thread_hz = left_hz > 0 ? MAX(left_hz / MAX(busy_count, 1), 1) : events->thread_hz / 2;
    events->busy_count = busy_count;
    events->reviewed_ns = now_ns;
}

static void open_thread(struct thread_events *events, pid_t tid, struct sampled_thread *sampled,
                        uint64_t now_ns)
{
    AUTO_FREE char *filter =
        events->filter ? memory_format("common_pid == %d && %s", tid, events->filter) : NULL;

    if (!sampled) {
        sampled = memory_zeroed(1, sizeof *sampled);
        sampled->period = 1;
        map_put(&events->threads, (uint64_t)tid, (uintptr_t)sampled);
    }
    events->attributes.sample_period = sampled->period;

    int cause = perf_source_open(events->source, events->stream, events->attributes, tid, filter,
                                 &sampled->fds);

    sampled->is_refused = cause != 0;
    sampled->sample_count = 0;
    sampled->since_ns = sampled->sampled_ns = now_ns;
    events->fd_count += sampled->fds.count;
    events->opening_credit -= (double)events->stream->rings.count;
    events->cause = cause && cause != ESRCH ? cause : events->cause;
}

/* Returns whether no thread had to be left for later. */
static bool cover(struct thread_events *events, bool takes_idle, uint64_t now_ns)
{
    bool has_all = true;

    vec_for_each_value (const struct thread *, thread, &events->source->sampler->target.threads) {
        struct sampled_thread *sampled = map_get_pointer(&events->threads, (uint64_t)thread->tid);
        bool is_short = events->opening_credit < FDS_AT_ONCE / 2.0;

        if ((sampled && (sampled->fds.count || sampled->is_refused)) || !events->wants(thread))
            continue;
        if (events->opening_credit <= 0 || events->fd_count >= MAX_FDS ||
            (is_short && now_ns < thread->start_ns + SETTLED_AGE_NS &&
             thread->start_ns > events->source->sampler->start_ns) ||
            ((!takes_idle || is_short) && now_ns > thread->active_ns + NS_PER_S)) {
            has_all = false;
        } else if (perf_source_map(events->source, events->stream, RING_BYTES, LEAST_RING_BYTES)) {
            open_thread(events, thread->tid, sampled, now_ns);
        } else {
            events->cause = ENOMEM;
            return true;
        }
    }
    return has_all;
}

void thread_events_run(struct thread_events *events, double cores, uint64_t now_ns)
{
    const struct target *target = &events->source->sampler->target;
    bool is_due = now_ns >= events->reviewed_ns + REVIEW_INTERVAL_NS;

    if (is_due)
        thread_events_review(events, cores, now_ns);
    if (!is_due && events->covered_change_count == target->change_count)
        return;
    events->opening_credit =
        MIN(events->opening_credit + (double)(now_ns - events->covered_ns) / NS_PER_S * FDS_PER_S,
            FDS_AT_ONCE);
    events->covered_ns = now_ns;
    events->covered_change_count = target->change_count;
    if (!cover(events, false, now_ns))
        cover(events, true, now_ns);
}

uint32_t thread_events_count(struct thread_events *events, pid_t tid, uint64_t time_ns)
{
    struct sampled_thread *sampled = map_get_pointer(&events->threads, (uint64_t)tid);

    if (!sampled)
        return 0;

    /* Samples that were taken before a change come in after it. */
    bool is_old = time_ns < sampled->since_ns;
    uint32_t period = is_old && sampled->old_period ? sampled->old_period : sampled->period;

    sampled->sampled_ns = time_ns;
    sampled->sample_count += !is_old;
    sampled->all_count++;
    if (!is_old && sampled->sample_count >=
                       MAX(LEAST_BURST, events->thread_hz * REVIEW_INTERVAL_NS / NS_PER_S)) {
        review(events, sampled, time_ns);
        sampled->since_ns = clock_now_ns();
    }
    return period;
}

uint32_t thread_events_period(const struct thread_events *events, pid_t tid)
{
    const struct sampled_thread *sampled = map_get_pointer(&events->threads, (uint64_t)tid);

    return sampled && sampled->fds.count ? sampled->period : 0;
}

void thread_events_remove(struct thread_events *events, pid_t tid)
{
    struct sampled_thread *sampled = map_get_pointer(&events->threads, (uint64_t)tid);

    if (!sampled)
        return;
    close_thread(events, sampled);
    map_remove(&events->threads, (uint64_t)tid);
    free(sampled);
}

void thread_events_close(struct thread_events *events)
{
    for (size_t i = 0; i < events->threads.capacity; i++)
        if (sampled_at(events, i))
            close_thread(events, sampled_at(events, i));
    events->covered_change_count = 0;
}

void thread_events_free(struct thread_events *events)
{
    thread_events_close(events);
    for (size_t i = 0; i < events->threads.capacity; i++)
        free(sampled_at(events, i));
    map_free(&events->threads);
}
