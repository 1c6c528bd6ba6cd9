#include "sampler/sched/switch_samples.h"

#include "arch/sampled_registers.h"
#include "sampler/core/stack_walk.h"
#include "sampler/offcpu/finds.h"
#include "sampler/sched/budget.h"

#define MAX_SAMPLE_HZ 400.0
/* Steady sampling stops and starts when just having the events takes that part of the budget. */
#define CLOSING_PART 0.7
#define OPENING_PART 0.4
#define WINDOW_CREDIT_NS ((double)(2 * NS_PER_MS))

static bool switches_lately(const struct thread *thread)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    return own->has_records && own->reading.ran_ns + NS_PER_S > clock_now_ns();
}

void switch_samples_init(struct switch_samples *samples)
{
    samples->credit = (struct sched_credit){WINDOW_CREDIT_NS, clock_now_ns()};
    samples->events.sample_hz = MAX_SAMPLE_HZ;
    samples->events.wants = switches_lately;
    thread_events_describe(&samples->events, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
}

void switch_samples_close(struct switch_samples *samples)
{
    samples->is_in_window = false;
    if (!samples->events.fd_count)
        return;
    thread_events_close(&samples->events);
    vec_for_each_value (const struct thread *, thread,
                        &samples->events.source->sampler->target.threads)
        offcpu_thread(thread)->sample_period = 0;
}

void switch_samples_run(struct switch_samples *samples, double share)
{
    struct offcpu_state *state = samples->state;
    struct thread_events *events = &samples->events;
    struct sched_credit *credit = &samples->credit;
    double fixed_share = sched_budget_share(samples->load, BUDGET_SWITCH_EVENT_NS);
    bool was_steady = events->fd_count && !samples->is_in_window;
    bool is_steady = fixed_share < share * (was_steady ? CLOSING_PART : OPENING_PART);
    uint64_t new_count = state->switch_count - samples->switch_count;
    uint64_t now_ns = clock_now_ns();

    sched_credit_renew(credit, samples->load, BUDGET_PREEMPTIONS_SHARE, now_ns);
    samples->switch_count = state->switch_count;
    if (samples->is_in_window)
        credit->left_ns -= (double)new_count * BUDGET_SWITCH_EVENT_NS;
    samples->is_in_window = !is_steady && share > 0 && offcpu_is_crowded(state, now_ns) &&
                            credit->left_ns >= (samples->is_in_window ? 0 : WINDOW_CREDIT_NS);
    if (!is_steady && !samples->is_in_window) {
        switch_samples_close(samples);
        return;
    }
    events->sample_hz =
        is_steady ? MIN(sched_budget_sample_hz(share - fixed_share), MAX_SAMPLE_HZ) : MAX_SAMPLE_HZ;
    /* A window, or a burst, may be over before the next review. */
    if (!events->fd_count && new_count)
        events->covered_change_count = 0;
    thread_events_run(events, samples->load->cores, now_ns);
}

void switch_samples_handle(struct switch_samples *samples, const struct stack_record *record,
                           uint64_t time_ns)
{
    struct sampler *sampler = samples->events.source->sampler;
    struct thread *thread = target_thread(&sampler->target, record->tid);
    uint32_t period = thread_events_count(&samples->events, record->tid, time_ns);

    samples->credit.left_ns -= samples->is_in_window ? BUDGET_SAMPLE_NS : 0;
    if (!thread || !offcpu_thread(thread)->has_records || !record->user)
        return;

    struct perf_user_state user = perf_ring_decode_user(record->user);
    struct sample stack = sampler_user_sample(
        sampler, thread, sampler_unwind(sampler, thread, &user.registers, user.stack, 0));
    struct switch_sample sample = {
        .kernel_key =
            hash_bytes(record->kernel_frames, record->kernel_count * sizeof *record->kernel_frames),
        .is_compat = user.registers.is_compat,
        .is_through_hook = sampler->is_through_hook};

    offcpu_thread(thread)->sample_period = samples->events.fd_count ? period : 0;
    sample.is_in_call = arch_call_from_registers(&user.registers, &sample.call) ||
                        arch_has_just_returned(&user.registers);
    if (stack.frame_count)
        finds_note_sample(samples->state, &stack, sample);
}
