#include "sampler/sched/wake_ups.h"

#include <errno.h>
#include <unistd.h>

#include "arch/sampled_registers.h"
#include "base/os/io.h"
#include "procfs/system.h"
#include "sampler/core/stack_walk.h"
#include "sampler/offcpu/wakers.h"
#include "sampler/sched/budget.h"
#include "sampler/tracepoints/keeper.h"
#include "symbols/kernel_symbols.h"

enum {
    FIELD_WOKEN,
    FIELD_CONTEXT,
};

enum {
    CONTEXT_IS_SOFTIRQ = 0x10,
    LARGE_POOL_THREADS = 128,
};

/* No interrupt's own wake-ups, and none of the kernel's usual helpers. */
#define FILTER                                                                                     \
    "!(common_flags & 0x48) && !(comm ~ \"kworker/*\") && !(comm ~ \"jbd2/*\") && "                \
    "!(comm ~ \"ksoftirqd/*\") && !(comm ~ \"rcu*\")"

#define CLOSING_SWITCH_COST_NS 200.0 /* until the kernel has dropped the tracepoint */
#define AIMING_COST_NS 5000.0        /* for each descriptor */
#define CLOSING_S 0.06
#define MAX_SAMPLE_HZ 600.0
#define SAMPLED_PART 0.8 /* of what the budget has left, since periods lag behind rates */
#define SHORTEST_WINDOW_S 0.05
#define FIRST_CREDIT_NS ((double)(4 * NS_PER_MS))
/* Each window has the kernel patch its code, which interrupts every CPU. So while they find no
 * waker, there are fewer, and the credit makes them longer. */
#define LEAST_REST_NS (200 * NS_PER_MS)
#define LONGEST_REST_NS (1600 * NS_PER_MS)

/* Each event is slow to open, so the workers of a large pool get theirs once they have work. */
static bool may_wake_others(const struct thread *thread)
{
    const struct wait_site *site = offcpu_thread(thread)->wait.site;

    return thread->process->thread_count <= LARGE_POOL_THREADS || !site ||
           site->cause.kind != WAIT_SLEEP || site->cause.medium != MEDIUM_FUTEX ||
           offcpu_thread(thread)->reading.ran_ns;
}

static void give_up(struct wake_ups *wake_ups, const char *reason)
{
    wake_ups_close(wake_ups);
    wake_ups->state->can_see_wakers = false;
    wake_ups->events.source->sampler->lack_of_wakers = reason;
}

const char *wake_ups_find_point(struct tracepoint *point, const struct perf_events *events)
{
    static const char *const fields[] = {"pid", "common_flags", NULL};
    int root_fd = events->sees_kernel ? tracepoint_open_root() : -1;

    if (root_fd < 0)
        return geteuid() ? "that takes root" : "tracefs can't be mounted";

    bool is_found = tracepoint_find(point, root_fd, "sched/sched_waking", fields);

    io_close(&root_fd);
    if (!is_found)
        return "the kernel has no tracepoint sched_waking";
    return procfs_has_kernel_ids() ? NULL : "dprof runs in a container; run it on the host";
}

void wake_ups_init(struct wake_ups *wake_ups)
{
    const char *lack = wake_ups_find_point(&wake_ups->point, wake_ups->events.source->events);

    wake_ups->keeper_fd = -1;
    wake_ups->credit = (struct sched_credit){FIRST_CREDIT_NS, clock_now_ns()};
    wake_ups->state->can_see_wakers = true;
    if (lack)
        give_up(wake_ups, lack);
    wake_ups->events.filter = FILTER;
    wake_ups->events.sample_hz = MAX_SAMPLE_HZ;
    wake_ups->events.wants = may_wake_others;
    thread_events_describe(&wake_ups->events, PERF_TYPE_TRACEPOINT, wake_ups->point.id);
}

void wake_ups_close(struct wake_ups *wake_ups)
{
    aim_close(&wake_ups->aim, &wake_ups->events);
    thread_events_close(&wake_ups->events);
    keeper_close(&wake_ups->keeper_fd);
    wake_ups->state->sees_wakers = false;
}

static void open_events(struct wake_ups *wake_ups)
{
    wake_ups->keeper_fd = keeper_open(&wake_ups->point);
    wake_ups->state->sees_wakers = wake_ups->keeper_fd >= 0;
    wake_ups->state->wakers_since_ns = clock_now_ns();
    if (wake_ups->keeper_fd < 0 && errno != EMFILE)
        give_up(wake_ups, "the kernel refuses its tracepoints");
}

/* Where there will be windows anyway, the samples take as much as the open events do. */
static double choose_sample_hz(const struct sched_load *load, double share)
{
    double fixed_share = sched_budget_share(load, BUDGET_WAKE_EVENT_NS);
    double sampled_share =
        fixed_share < share * SAMPLED_PART ? (share - fixed_share) * SAMPLED_PART : fixed_share;

    return MIN(MAX(sched_budget_sample_hz(sampled_share), 1), MAX_SAMPLE_HZ);
}

void wake_ups_run(struct wake_ups *wake_ups, double share)
{
    struct offcpu_state *state = wake_ups->state;
    const struct sched_load *load = wake_ups->load;
    struct sched_credit *credit = &wake_ups->credit;
    double closing_ns = load->switch_hz * CLOSING_S * CLOSING_SWITCH_COST_NS;
    uint64_t now_ns = clock_now_ns();

    if (!state->can_see_wakers)
        return;
    if (share > 0) {
        sched_credit_renew(credit, load, share, now_ns);
        wake_ups->events.sample_hz = choose_sample_hz(load, share);
    }
    if (state->sees_wakers)
        credit->left_ns -=
            (double)(state->switch_count - wake_ups->switch_count) * BUDGET_WAKE_EVENT_NS;
    wake_ups->switch_count = state->switch_count;
    if (state->sees_wakers && credit->left_ns < 0) {
        wake_ups_close(wake_ups);
        credit->left_ns -= closing_ns;
        wake_ups->rest_ns = MIN(MAX(2 * wake_ups->rest_ns, LEAST_REST_NS), LONGEST_REST_NS);
        wake_ups->closed_until_ns = now_ns + wake_ups->rest_ns;
    } else if (!state->sees_wakers && now_ns >= wake_ups->closed_until_ns && share > 0 &&
               credit->left_ns >= MIN(load->switch_hz * SHORTEST_WINDOW_S * BUDGET_WAKE_EVENT_NS,
                                      2 * share * NS_PER_S)) {
        open_events(wake_ups);
    }
    if (state->sees_wakers) {
        thread_events_run(&wake_ups->events, load->cores, now_ns);
        credit->left_ns -=
            (double)aim_run(&wake_ups->aim, &wake_ups->events, now_ns) * AIMING_COST_NS;
    }
    if (wake_ups->events.cause == EINVAL || wake_ups->events.cause == ENOMEM)
        give_up(wake_ups, "the kernel refuses the events for that");
}

/* Packets on loopback are delivered in the sender's system call, but the same kind of work also
 * runs at the end of any interrupt. */
static bool may_be_in_interrupt(struct wake_ups *wake_ups, const struct stack_record *record)
{
    if (!wake_ups->has_looked_up &&
        !kernel_symbols_find_interrupts(&wake_ups->interrupts_start, &wake_ups->interrupts_end))
        wake_ups->interrupts_end = UINT64_MAX;
    wake_ups->has_looked_up = true;
    for (size_t i = 0; i < record->kernel_count; i++)
        if (record->kernel_frames[i] >= wake_ups->interrupts_start &&
            record->kernel_frames[i] < wake_ups->interrupts_end)
            return true;
    return false;
}

void wake_ups_handle(struct wake_ups *wake_ups, const struct stack_record *record, uint64_t time_ns)
{
    struct sampler *sampler = wake_ups->events.source->sampler;
    const struct tracepoint *point = &wake_ups->point;
    struct thread *waker = target_thread(&sampler->target, record->tid);
    pid_t woken_tid = (pid_t)tracepoint_read(point, FIELD_WOKEN, record->raw, record->raw_bytes);
    bool is_aimed = aim_take(&wake_ups->aim, woken_tid, time_ns);
    struct wake_up wake_up = {
        .woken = target_thread(&sampler->target, woken_tid),
        .is_aimed = is_aimed,
        .time_ns = time_ns,
        .period = is_aimed ? 1 : thread_events_count(&wake_ups->events, record->tid, time_ns),
        .is_by_network = tracepoint_read(point, FIELD_CONTEXT, record->raw, record->raw_bytes) &
                         CONTEXT_IS_SOFTIRQ};
    struct blocked_call call;

    wake_ups->credit.left_ns = MAX(wake_ups->credit.left_ns - BUDGET_SAMPLE_NS,
                                   MIN(wake_ups->credit.left_ns, -FIRST_CREDIT_NS));
    if (!waker || !wake_up.woken || wake_up.woken == waker || !wake_up.period || !record->user)
        return;

    struct perf_user_state user = perf_ring_decode_user(record->user);
    bool is_in_call = arch_call_from_registers(&user.registers, &call);

    if (wake_up.is_by_network && (!is_in_call || may_be_in_interrupt(wake_ups, record)))
        return;

    struct unwind_result result = sampler_unwind(sampler, waker, &user.registers, user.stack, 0);

    wake_ups->rest_ns = 0;
    wake_up.argument = call.arguments[0];
    wake_up.stack = sampler_user_sample(sampler, waker, result);
    wakers_note(wake_ups->state, &wake_up);
}
