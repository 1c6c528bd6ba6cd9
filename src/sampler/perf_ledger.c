/* Accounts for the CPU time that samples miss, so that totals are right without them:
 *
 * - Without privilege, the kernel drops samples that land in it. A thread's run time, less its
 *   samples, is then charged to "[kernel]".
 * - A thread without events has its user time charged to "[unsampled]", and the rest likewise.
 * - Each thread starts a new sampling period on each CPU, so one that runs briefly may get no
 *   sample at all. The events' own total shows that time, which also goes to "[unsampled]". */
#include "sampler/perf_sampler.h"

#include "base/clock.h"

enum {
    QUIET_THREADS_PER_TICK = 16,
    FDS_READ_PER_MS = 1,
    MATERIAL_FRACTION = 50,
};

#define ACTIVE_FOR_NS NS_PER_S
#define MAX_SURPLUS_NS (200 * NS_PER_MS)
#define MATERIAL_NS (30 * NS_PER_MS)

static void rebase(struct perf_sampler *perf)
{
    struct target *target = &perf->sampler->target;

    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];

        if (!perf->events.sees_kernel || thread->is_uncovered)
            target_rebase_thread(thread);
    }
    perf->ledger.needs_rebase = false;
}

void perf_ledger_start(struct perf_sampler *perf)
{
    perf->ledger = (struct perf_ledger){0};
    perf->reported_lost = 0;
    rebase(perf);
}

/* A thread has a period in progress on each CPU that it has run on. */
static uint64_t unfinished_periods_ns(const struct perf_sampler *perf)
{
    return perf_events_period_ns(&perf->events) * perf->events.rings.count;
}

void perf_ledger_note_exit(struct perf_sampler *perf, const struct thread *thread)
{
    uint64_t now_ns = perf->record_time_ns;
    uint64_t unchecked_ns = perf->events.sees_kernel ? 0 : now_ns - MIN(thread->checked_ns, now_ns);

    perf->ledger.has_exits = true;
    perf->ledger.exit_allowance_ns += unfinished_periods_ns(perf) + unchecked_ns;
}

/* Time that unfinished periods could explain is the kernel's only as far as the thread's system
 * time says so. */
static uint64_t kernel_part_ns(const struct perf_sampler *perf, const struct thread *thread,
                               uint64_t missing_ns)
{
    uint64_t certain_ns =
        thread->is_uncovered ? 0 : missing_ns - MIN(unfinished_periods_ns(perf), missing_ns);
    struct task_stat stat = {0};

    procfs_read_stat(thread->process->pid, thread->tid, &stat);

    uint64_t system_ns = stat.system_ns - MIN(thread->accounted_system_ns, stat.system_ns);

    return MAX(certain_ns, MIN(missing_ns, system_ns));
}

static void settle_thread(struct perf_sampler *perf, struct thread *thread, uint64_t drained_ns)
{
    const struct sample_sink *sink = &perf->sampler->sink;
    uint64_t period_ns = perf_events_period_ns(&perf->events);
    struct run_time time;

    if (!target_read_run_time(thread, &time))
        return;

    uint64_t now_ns = clock_now_ns();
    /* Samples that are still in a ring are not missing. */
    uint64_t pending_ns = thread->is_uncovered ? 0 : now_ns - MIN(drained_ns, now_ns);

    thread->checked_ns = drained_ns;
    /* Samples include the time that a hypervisor steals, and run time doesn't. */
    thread->accounted_ns = MIN(thread->accounted_ns, time.run_ns + MAX_SURPLUS_NS);
    if (time.run_ns < thread->accounted_ns + pending_ns + period_ns)
        return;

    uint64_t missing_ns = time.run_ns - thread->accounted_ns - pending_ns;
    uint64_t kernel_ns = kernel_part_ns(perf, thread, missing_ns) / period_ns * period_ns;
    uint64_t user_ns = thread->is_uncovered ? (missing_ns - kernel_ns) / period_ns * period_ns : 0;

    if (!kernel_ns && !user_ns)
        return;
    thread->accounted_ns += kernel_ns + user_ns;
    thread->accounted_system_ns += kernel_ns;
    thread->active_ns = drained_ns;
    perf->ledger.explained_ns += thread->is_uncovered ? 0 : kernel_ns;
    if (kernel_ns)
        sink->charge(sink->context, thread, MARKER_KERNEL, kernel_ns);
    if (user_ns)
        sink->charge(sink->context, thread, MARKER_UNSAMPLED, user_ns);
}

/* Active threads are read at every tick, and quiet ones in turns. */
static void settle_threads(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    const struct target *target = &perf->sampler->target;
    size_t count = target->threads.count;
    size_t first_turn = count ? perf->ledger.next_quiet_thread % count : 0;
    size_t turns = MAX(QUIET_THREADS_PER_TICK, count / 20);

    for (size_t i = 0; i < count; i++) {
        struct thread *thread = target->threads.items[(first_turn + i) % count];

        if ((!perf->events.sees_kernel || thread->is_uncovered) &&
            (is_final || i < turns || thread->active_ns + ACTIVE_FOR_NS > drained_ns))
            settle_thread(perf, thread, drained_ns);
    }
    perf->ledger.next_quiet_thread = first_turn + turns;
}

/* The gap between the events' total and the samples also holds stolen time, so it is charged only
 * as far as unfinished periods and exits can explain it. */
static void settle_brief_threads(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    struct perf_ledger *ledger = &perf->ledger;
    const struct sample_sink *sink = &perf->sampler->sink;
    uint64_t period_ns = perf_events_period_ns(&perf->events);
    uint64_t live_ns = perf->sampler->target.threads.count * unfinished_periods_ns(perf);
    uint64_t allowance_ns = ledger->exit_allowance_ns + live_ns - MIN(ledger->advanced_ns, live_ns);
    uint64_t interval_ns =
        perf->events.fds.count / FDS_READ_PER_MS * NS_PER_MS + (ledger->has_exits ? 0 : NS_PER_S);

    if (!is_final && (allowance_ns < MATERIAL_NS || drained_ns < ledger->read_ns + interval_ns))
        return;
    ledger->read_ns = drained_ns;
    ledger->has_exits = false;

    uint64_t total_ns = perf_events_read(&perf->events).time_ns;
    uint64_t gap_ns = total_ns - MIN(ledger->explained_ns, total_ns);
    uint64_t missing_ns = MIN(gap_ns, allowance_ns) / period_ns * period_ns;

    ledger->exit_allowance_ns = MIN(gap_ns, ledger->exit_allowance_ns);
    if (missing_ns < (is_final ? MAX(MIN(total_ns / MATERIAL_FRACTION, MATERIAL_NS), 3 * period_ns)
                               : MATERIAL_NS))
        return;

    uint64_t exited_ns = MIN(missing_ns, ledger->exit_allowance_ns);

    ledger->explained_ns += missing_ns;
    ledger->exit_allowance_ns -= exited_ns;
    ledger->advanced_ns += missing_ns - exited_ns;
    sink->charge(sink->context, NULL, MARKER_UNSAMPLED, missing_ns);
}

void perf_ledger_settle(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    /* What was missed along with lost samples is left out with them, so that shares stay right. */
    if (perf->ledger.needs_rebase) {
        rebase(perf);
        perf->ledger.explained_ns = perf_events_read(&perf->events).time_ns;
        perf->ledger.exit_allowance_ns = 0;
        return;
    }
    settle_threads(perf, drained_ns, is_final);
    settle_brief_threads(perf, drained_ns, is_final);
}
