#include "sampler/perf/bursts.h"

#include <unistd.h>

#include "sampler/core/jitter.h"
#include "sampler/perf/thread.h"

enum {
    OFTEN_ENDS = 6, /* within OFTEN_NS */
    MAX_SETS = 16,
    SPEED_FACTOR = 16,
    EXTRA_SAMPLES_FACTOR = 2, /* how many burst samples come for each usual one */
    MAX_USUAL_SAMPLES = 4,    /* a thread with more has little of its time in the last parts */
    MAX_HELD_SAMPLES = 128,   /* for one thread */
    MIN_STACK_BYTES = 8 * 1024,
    MIN_SAMPLES_TO_EXTEND = 3,
    THREADS_TO_JUDGE = 1000,
    SAMPLES_PER_RING = 256,
    COST_FACTOR = 100, /* switching the events takes at most that part of a core */
    COST_MEMORY = 4,
};

#define OFTEN_NS (200 * NS_PER_MS)
#define WANTED_FOR_NS (2 * NS_PER_S)
#define REST_NS (2 * NS_PER_S)
#define MIN_YIELD_NS                                                                               \
    (50 * NS_PER_US) /* for each thread, whose start the events slow by some 10 us */
#define MIN_PERIOD_NS (100 * NS_PER_US)
#define MAX_PERIOD_NS (250 * NS_PER_US)
#define COST_STEP_NS (200 * NS_PER_US)
#define BURST_NS (3 * NS_PER_MS)
#define MIN_FILL_TIME_NS (30 * NS_PER_MS) /* dprof may be late to end a burst */
#define MAX_CREDIT_NS ((int64_t)(50 * NS_PER_MS))

void perf_bursts_close(struct perf_bursts *bursts, struct perf_events *events)
{
    for (size_t i = 0; i < bursts->fds.count; i++)
        close(bursts->fds.items[i]);
    for (size_t i = 0; i < bursts->counter_fds.count; i++)
        close(bursts->counter_fds.items[i]);
    events->extra_fd_count -= bursts->fds.count + bursts->counter_fds.count;
    vec_free(&bursts->fds);
    vec_free(&bursts->counter_fds);
    map_free(&bursts->sets);
    held_samples_free(&bursts->ended);
    *bursts = (struct perf_bursts){.wanted_until_ns = bursts->wanted_until_ns,
                                   .set_count = bursts->set_count,
                                   .closed_count = bursts->set_count};
}

static struct perf_event_attr describe(const struct perf_events *events)
{
    struct perf_event_attr attributes = perf_events_describe(events);
    size_t ring_bytes = events->rings.items[0].size_bytes;
    size_t stack_bytes =
        MIN(MAX(ring_bytes / SAMPLES_PER_RING, MIN_STACK_BYTES), events->stack_bytes);
    uint64_t fitting_ns = MIN_FILL_TIME_NS * stack_bytes / ring_bytes;

    attributes.inherit = 1;
    attributes.sample_stack_user = (uint32_t)stack_bytes;
    attributes.sample_period =
        MAX(MAX(MIN(attributes.sample_period / SPEED_FACTOR, MAX_PERIOD_NS), MIN_PERIOD_NS),
            MAX(fitting_ns, NS_PER_S / perf_events_highest_hz()));
    return attributes;
}

static bool open_counter(struct perf_bursts *bursts, struct perf_events *events, pid_t tid)
{
    struct perf_event_attr attributes = perf_events_describe(events);

    attributes.sample_period = attributes.disabled = 0;
    attributes.inherit = 1;

    int fd = perf_events_open(&attributes, tid, -1);

    if (fd < 0)
        return false;
    vec_push(&bursts->counter_fds, fd);
    events->extra_fd_count++;
    return true;
}

static void open_set(struct perf_bursts *bursts, struct perf_events *events, struct thread *thread)
{
    struct perf_event_attr attributes = describe(events);
    uint64_t id;

    if (attributes.sample_period * EXTRA_SAMPLES_FACTOR >= perf_events_period_ns(events) ||
        !perf_events_can_spare(events, events->rings.count + 1)) {
        bursts->resting_until_ns = clock_now_ns() + REST_NS;
        return;
    }
    if (!open_counter(bursts, events, thread->tid))
        return;
    if (!bursts->period_ns)
        bursts->period_ns = perf_periods_draw(&events->periods, attributes.sample_period);
    attributes.sample_period = bursts->period_ns;
    bursts->opened_ns = clock_now_ns();
    bursts->set_count++;
    for (size_t i = 0; i < events->rings.count; i++) {
        int fd = perf_events_open_on_ring(&attributes, thread->tid, &events->rings.items[i], &id);

        if (fd < 0)
            break;
        vec_push(&bursts->fds, fd);
        map_put(&bursts->sets, id, bursts->set_count);
        events->extra_fd_count++;
    }
    perf_thread(thread)->burst_set = bursts->set_count;
    perf_thread(thread)->burst_set_ns = clock_now_ns();
}

/* Sets can be left on threads that have ended. Starting afresh moves them to where they count. */
void perf_bursts_note_start(struct perf_bursts *bursts, struct perf_events *events,
                            struct thread *parent, struct thread *thread, uint64_t time_ns)
{
    if (perf_thread(parent)->burst_set > bursts->closed_count) {
        if (time_ns > perf_thread(parent)->burst_set_ns)
            perf_thread(thread)->burst_set = perf_thread(parent)->burst_set;
        return;
    }
    if (time_ns >= bursts->wanted_until_ns || time_ns < bursts->resting_until_ns)
        return;
    if (bursts->counter_fds.count < MAX_SETS)
        open_set(bursts, events, parent);
    else if (time_ns > bursts->opened_ns + WANTED_FOR_NS)
        perf_bursts_close(bursts, events);
}

static bool is_brief(const struct perf_bursts *bursts, const struct thread *thread)
{
    return perf_thread(thread)->burst_set > bursts->closed_count &&
           !perf_thread(thread)->burst_set_ns &&
           perf_thread(thread)->sample_count <= MAX_USUAL_SAMPLES;
}

static void count_end(struct perf_bursts *bursts, uint64_t time_ns)
{
    if (time_ns > bursts->counted_since_ns + OFTEN_NS) {
        bursts->counted_since_ns = time_ns;
        bursts->end_count = 0;
    }
    if (++bursts->end_count >= OFTEN_ENDS)
        bursts->wanted_until_ns = time_ns + WANTED_FOR_NS;
}

/* All its burst samples estimate the thread's time, and the usual ones have recorded a part of
 * that. No sample falls in its first half period, which is added if that is a small part of the
 * whole. */
void perf_bursts_note_end(struct perf_bursts *bursts, struct thread *thread, uint64_t time_ns)
{
    uint32_t count = perf_thread(thread)->burst_sample_count;

    if (perf_thread(thread)->sample_count <= MAX_USUAL_SAMPLES)
        count_end(bursts, time_ns);
    if (!is_brief(bursts, thread))
        return;
    bursts->ended_count++;
    bursts->sampled_ns += count * bursts->period_ns;
    if (count >= MIN_SAMPLES_TO_EXTEND)
        bursts->sampled_ns += bursts->period_ns / 2;
    bursts->credit_ns -= (int64_t)perf_thread(thread)->recorded_ns;
    held_samples_take(&bursts->ended, &thread_account(thread)->held);
}

uint64_t perf_bursts_due_ns(const struct perf_bursts *bursts)
{
    return bursts->fds.count ? bursts->next_ns : UINT64_MAX;
}

/* Scales the burst samples by the share of their threads' CPU time for which bursts were on. */
static void update_credit(struct perf_bursts *bursts)
{
    uint64_t in_bursts_ns = perf_events_read(&bursts->fds).time_ns;
    uint64_t all_ns = perf_events_read(&bursts->counter_fds).time_ns;

    if (in_bursts_ns <= bursts->counted_in_bursts_ns)
        return;

    double scale = (double)(all_ns - bursts->counted_ns) /
                   (double)(in_bursts_ns - bursts->counted_in_bursts_ns);
    uint64_t estimated_ns = (uint64_t)(scale * (double)bursts->sampled_ns);

    bursts->credit_ns += (int64_t)estimated_ns;
    bursts->estimated_ns += estimated_ns;
    bursts->counted_ns = all_ns;
    bursts->counted_in_bursts_ns = in_bursts_ns;
    bursts->sampled_ns = 0;
}

/* Threads can be too brief even for bursts, and then the events only cost them time. */
static bool has_low_yield(struct perf_bursts *bursts)
{
    if (bursts->ended_count < THREADS_TO_JUDGE)
        return false;
    update_credit(bursts);

    bool is_low = bursts->estimated_ns < bursts->ended_count * MIN_YIELD_NS;

    bursts->ended_count = bursts->estimated_ns = 0;
    return is_low;
}

/* Switching waits for the other CPUs, which a hypervisor can hold up. A long gap after that would
 * leave its time unsampled, so the cost can only rise by steps. */
static void note_cost(struct perf_bursts *bursts, uint64_t cpu_ns)
{
    cpu_ns = MIN(cpu_ns, 2 * bursts->cost_ns + COST_STEP_NS);
    bursts->cost_ns = (bursts->cost_ns * (COST_MEMORY - 1) + cpu_ns) / COST_MEMORY;
}

/* Nothing else is done during a burst, since whatever prolonged it could fill the rings. */
void perf_bursts_run(struct perf_bursts *bursts, struct perf_events *events)
{
    uint64_t now_ns = clock_now_ns();

    if (now_ns < perf_bursts_due_ns(bursts))
        return;
    if (now_ns > bursts->wanted_until_ns || has_low_yield(bursts)) {
        bool is_wanted = now_ns <= bursts->wanted_until_ns;

        perf_bursts_close(bursts, events);
        bursts->resting_until_ns = is_wanted ? now_ns + REST_NS : 0;
        return;
    }

    uint64_t cycle_ns =
        BURST_NS * perf_events_period_ns(events) / (EXTRA_SAMPLES_FACTOR * bursts->period_ns);
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    perf_events_switch(&bursts->fds, true);
    clock_poll_until(NULL, 0, clock_now_ns() + BURST_NS);
    perf_events_switch(&bursts->fds, false);
    note_cost(bursts, clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
    bursts->next_ns =
        now_ns + jitter_interval_ns(&bursts->random, MAX(cycle_ns, bursts->cost_ns * COST_FACTOR));
}

/* A thread can have inherited several sets, and only one counts. */
bool perf_bursts_want(const struct perf_bursts *bursts, const struct thread *thread, uint64_t id)
{
    return is_brief(bursts, thread) &&
           map_get(&bursts->sets, id) == perf_thread(thread)->burst_set &&
           perf_thread(thread)->burst_sample_count < MAX_HELD_SAMPLES;
}

void perf_bursts_hold(const struct perf_bursts *bursts, struct sample sample, int cpu,
                      uint64_t time_ns)
{
    sample.weight_ns = bursts->period_ns;
    held_samples_add(&thread_account(sample.thread)->held, &sample, cpu, time_ns);
    perf_thread(sample.thread)->burst_sample_count++;
}

void perf_bursts_note_sample(struct thread *thread, int cpu)
{
    if (++perf_thread(thread)->sample_count > MAX_USUAL_SAMPLES)
        held_samples_free(&thread_account(thread)->held);
    else
        held_samples_drop_of_cpu(&thread_account(thread)->held, cpu);
}

uint64_t perf_bursts_deliver(struct perf_bursts *bursts, struct sampler *sampler,
                             uint64_t missing_ns)
{
    if (!bursts->ended.list.count)
        return 0;
    update_credit(bursts);

    uint64_t delivered_ns = held_samples_deliver(
        &bursts->ended, sampler, NULL, MIN((uint64_t)MAX(bursts->credit_ns, 0), missing_ns));

    bursts->credit_ns =
        MAX(MIN(bursts->credit_ns - (int64_t)delivered_ns, MAX_CREDIT_NS), -MAX_CREDIT_NS);
    return delivered_ns;
}
