/* Accounts for the CPU time that samples miss, so that totals are right without them:
 *
 * - Without privilege, the kernel drops samples that land in it. A thread's run time, less its
 *   samples, is then charged to "[kernel]".
 * - A thread without events has all its run time charged to "[unsampled]".
 * - Each thread starts a new sampling period, so a short-lived one may get no sample at all. The
 *   events' own total shows that time, which also goes to "[unsampled]". */
#include "sampler/perf_sampler.h"

#include "base/clock.h"

enum {
    QUIET_THREADS_PER_TICK = 16,
    FDS_READ_PER_MS = 1,
    MATERIAL_FRACTION = 50,
};

#define ACTIVE_FOR_NS NS_PER_S
#define MAX_SURPLUS_NS (200 * NS_PER_MS)
#define ALWAYS_MATERIAL_NS (50 * NS_PER_MS)

static void rebase(struct perf_sampler *perf)
{
    struct target *target = &perf->sampler->target;

    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];

        if (!perf->events.sees_kernel || thread->is_uncovered)
            procfs_read_run_time(thread->process->pid, thread->tid, &thread->accounted_ns);
    }
    perf->ledger.needs_rebase = false;
}

void perf_ledger_start(struct perf_sampler *perf)
{
    perf->ledger = (struct perf_ledger){0};
    perf->reported_lost = 0;
    rebase(perf);
}

void perf_ledger_note_exit(struct perf_sampler *perf, const struct thread *thread)
{
    uint64_t now_ns = perf->record_time_ns;
    uint64_t partial_periods_ns =
        perf_events_period_ns(&perf->events) * MIN(perf->events.rings.count, 4);
    uint64_t unchecked_ns = perf->events.sees_kernel ? 0 : now_ns - MIN(thread->checked_ns, now_ns);

    perf->ledger.exit_allowance_ns +=
        MIN(partial_periods_ns + unchecked_ns, now_ns - MIN(thread->start_ns, now_ns));
}

static void settle_thread(struct perf_sampler *perf, struct thread *thread, uint64_t drained_ns)
{
    const struct sample_sink *sink = &perf->sampler->sink;
    uint64_t period_ns = perf_events_period_ns(&perf->events);
    uint64_t run_ns;

    if (!procfs_read_run_time(thread->process->pid, thread->tid, &run_ns))
        return;

    uint64_t now_ns = clock_now_ns();
    /* The period in progress, and any samples still in a ring, are not missing. */
    uint64_t pending_ns = thread->is_uncovered ? 0 : period_ns + now_ns - MIN(drained_ns, now_ns);

    thread->checked_ns = drained_ns;
    /* Samples include the time that a hypervisor steals, and run time doesn't. */
    thread->accounted_ns = MIN(thread->accounted_ns, run_ns + MAX_SURPLUS_NS);
    if (run_ns < thread->accounted_ns + pending_ns + period_ns)
        return;

    uint64_t missing_ns = (run_ns - thread->accounted_ns - pending_ns) / period_ns * period_ns;

    thread->accounted_ns += missing_ns;
    thread->active_ns = drained_ns;
    if (!thread->is_uncovered)
        perf->ledger.explained_ns += missing_ns;
    sink->charge(sink->context, thread, thread->is_uncovered ? MARKER_UNSAMPLED : MARKER_KERNEL,
                 missing_ns);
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

static void settle_exits(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    struct perf_ledger *ledger = &perf->ledger;
    const struct sample_sink *sink = &perf->sampler->sink;
    uint64_t period_ns = perf_events_period_ns(&perf->events);

    if (ledger->exit_allowance_ns < 2 * period_ns ||
        (!is_final && drained_ns < ledger->next_read_ns))
        return;
    ledger->next_read_ns = drained_ns + perf->events.fds.count / FDS_READ_PER_MS * NS_PER_MS;

    uint64_t total_ns = perf_events_read(&perf->events).time_ns;
    uint64_t gap_ns = total_ns - MIN(ledger->explained_ns, total_ns);
    uint64_t missing_ns = MIN(gap_ns, ledger->exit_allowance_ns) / period_ns * period_ns;
    uint64_t material_ns =
        MIN((total_ns - ledger->settled_ns) / MATERIAL_FRACTION, ALWAYS_MATERIAL_NS);

    /* What the exits can't explain is stolen time, or periods in progress. */
    ledger->exit_allowance_ns = MIN(gap_ns, ledger->exit_allowance_ns);
    if (missing_ns < MAX(material_ns, 2 * period_ns)) {
        ledger->next_read_ns += NS_PER_S;
        return;
    }
    ledger->explained_ns += missing_ns;
    ledger->exit_allowance_ns -= missing_ns;
    ledger->settled_ns = total_ns;
    sink->charge(sink->context, NULL, MARKER_UNSAMPLED, missing_ns);
}

void perf_ledger_settle(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    /* What was missed along with lost samples is left out with them, so that shares stay right. */
    if (perf->ledger.needs_rebase) {
        rebase(perf);
        perf->ledger.explained_ns = perf->ledger.settled_ns =
            perf_events_read(&perf->events).time_ns;
        perf->ledger.exit_allowance_ns = 0;
        return;
    }
    settle_threads(perf, drained_ns, is_final);
    settle_exits(perf, drained_ns, is_final);
}
