/* Accounts for the CPU time that samples miss, so that totals are right without them:
 *
 * - Without privilege, the kernel drops samples that land in it. A thread's run time, less its
 *   samples, is then charged to "[kernel]".
 * - A thread's timer stands still during a part of each context switch. With privilege, that is
 *   all that its run time has over its samples, and it is charged in the same way.
 * - A thread without events has its user time charged to "[unsampled]", and the rest likewise.
 * - Each thread starts a new sampling period on each CPU, so one that runs briefly may get no
 *   sample at all. The events' own total shows that time, which goes to the samples of
 *   bursts as far as they vouch for it, and otherwise to "[unsampled]".
 * - Events are removed before the end of an exit. The processes' own totals show that time, which
 *   goes to "[kernel]". */
#include "sampler/perf/perf_sampler.h"

#include "base/clock.h"

enum {
    QUIET_THREADS_PER_TICK = 16,
    FDS_READ_PER_MS = 1,
    NOTABLE_STOLEN_PERCENT = 3,
    MATERIAL_FRACTION = 100,
};

#define ACTIVE_FOR_NS NS_PER_S
#define MAX_SURPLUS_NS (50 * NS_PER_MS)
#define MATERIAL_NS (30 * NS_PER_MS)

static void rebase(struct perf_sampler *perf)
{
    struct target *target = &perf->sampler->target;

    for (size_t i = 0; i < target->threads.count; i++)
        target_rebase_thread(target->threads.items[i]);
    perf->accounting.needs_rebase = false;
}

static void restart_totals(struct perf_sampler *perf)
{
    struct perf_accounting *accounting = &perf->accounting;

    accounting->counted_base_ns = perf_events_read(&perf->events).time_ns;
    accounting->uncounted_ns = 0;
    perf_totals_start(&accounting->totals, &perf->sampler->target);
}

void perf_accounting_start(struct perf_sampler *perf)
{
    perf->accounting = (struct perf_accounting){0};
    perf->reported_lost = 0;
    rebase(perf);
    restart_totals(perf);
}

/* A thread has a period in progress on each CPU that it has run on. */
static uint64_t unfinished_periods_ns(const struct perf_sampler *perf)
{
    return perf_periods_longest_ns(perf_events_period_ns(&perf->events)) * perf->events.rings.count;
}

void perf_accounting_note_exit(struct perf_sampler *perf, const struct thread *thread)
{
    uint64_t now_ns = perf->record_time_ns;
    uint64_t unchecked_ns = perf->events.sees_kernel ? 0 : now_ns - MIN(thread->checked_ns, now_ns);

    perf->accounting.has_exits = true;
    perf->accounting.exit_allowance_ns += unfinished_periods_ns(perf) + unchecked_ns;
}

static bool is_fully_sampled(const struct perf_sampler *perf, const struct thread *thread)
{
    return perf->events.sees_kernel && !thread->is_uncovered;
}

/* Time on a CPU without events is not known to be the kernel's. */
static const char *kernel_marker(const struct perf_sampler *perf)
{
    return perf->has_missed_cpu ? MARKER_UNSAMPLED : MARKER_KERNEL;
}

/* Time that unfinished periods could explain is the kernel's only as far as the thread's system
 * time says so. */
static uint64_t kernel_part_ns(const struct perf_sampler *perf, const struct thread *thread,
                               uint64_t missing_ns)
{
    uint64_t certain_ns =
        thread->is_uncovered ? 0 : missing_ns - MIN(unfinished_periods_ns(perf), missing_ns);
    struct task_stat stat = {0};

    if (is_fully_sampled(perf, thread))
        return certain_ns;
    procfs_read_stat(thread->process->pid, thread->tid, &stat);

    uint64_t system_ns = stat.system_ns - MIN(thread->accounted_system_ns, stat.system_ns);

    return MAX(certain_ns, MIN(missing_ns, system_ns));
}

/* Samples include the time that a hypervisor steals, and run time doesn't. */
static void note_surplus(struct perf_sampler *perf, struct thread *thread, uint64_t run_ns)
{
    struct perf_accounting *accounting = &perf->accounting;

    if (thread->accounted_ns <= run_ns + MAX_SURPLUS_NS)
        return;
    accounting->stolen_ns += thread->accounted_ns - run_ns - MAX_SURPLUS_NS;
    thread->accounted_ns = run_ns + MAX_SURPLUS_NS;
    if (accounting->stolen_ns >
        MAX(MATERIAL_NS, accounting->explained_ns * NOTABLE_STOLEN_PERCENT / 100))
        backend_notice(perf->sampler,
                       "CPU time is too high by over %d%%, which a hypervisor or interrupts took; "
                       "`--backend ptrace` leaves that out",
                       NOTABLE_STOLEN_PERCENT);
}

static void reconcile_thread(struct perf_sampler *perf, struct thread *thread, uint64_t drained_ns)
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
    note_surplus(perf, thread, time.run_ns);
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
    perf->accounting.explained_ns += thread->is_uncovered ? 0 : kernel_ns;
    if (kernel_ns)
        sink->charge(sink->context, thread, kernel_marker(perf), kernel_ns);
    if (user_ns)
        sink->charge(sink->context, thread, MARKER_UNSAMPLED, user_ns);
}

/* Active threads are read at every tick, and quiet ones in turns. */
static void reconcile_threads(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    const struct target *target = &perf->sampler->target;
    size_t count = target->threads.count;
    size_t first_turn = count ? perf->accounting.next_quiet_thread % count : 0;
    size_t turns = MAX(QUIET_THREADS_PER_TICK, count / 20);

    for (size_t i = 0; i < count; i++) {
        struct thread *thread = target->threads.items[(first_turn + i) % count];

        if (thread->active_ns + ACTIVE_FOR_NS > drained_ns ||
            (!is_fully_sampled(perf, thread) && (is_final || i < turns)))
            reconcile_thread(perf, thread, drained_ns);
    }
    perf->accounting.next_quiet_thread = first_turn + turns;
}

static uint64_t excess(uint64_t value, uint64_t base)
{
    return value - MIN(base, value);
}

/* Small amounts are mostly noise, and would only add a row. */
static bool is_material(const struct perf_sampler *perf, uint64_t missing_ns, uint64_t total_ns,
                        bool is_final)
{
    if (is_final && perf->accounting.has_charged)
        return missing_ns > 0;
    return missing_ns >= (is_final ? MAX(MIN(total_ns / MATERIAL_FRACTION, MATERIAL_NS),
                                         3 * perf_events_period_ns(&perf->events))
                                   : MATERIAL_NS);
}

static void charge_brief_threads(struct perf_sampler *perf, const char *marker, uint64_t time_ns)
{
    const struct sample_sink *sink = &perf->sampler->sink;

    perf->accounting.has_charged = true;
    sink->charge(sink->context, NULL, marker, time_ns);
}

static uint64_t allowance_ns(const struct perf_sampler *perf)
{
    uint64_t live_ns = perf->sampler->target.threads.count * unfinished_periods_ns(perf);

    return perf->accounting.exit_allowance_ns + excess(live_ns, perf->accounting.advanced_ns);
}

static void explain(struct perf_accounting *accounting, uint64_t time_ns)
{
    uint64_t exited_ns = MIN(time_ns, accounting->exit_allowance_ns);

    accounting->explained_ns += time_ns;
    accounting->exit_allowance_ns -= exited_ns;
    accounting->advanced_ns += time_ns - exited_ns;
}

/* The gap between the events' total and the samples also holds stolen time, so it is charged only
 * as far as unfinished periods and exits can explain it. */
static void reconcile_brief_threads(struct perf_sampler *perf, uint64_t total_ns, bool is_final)
{
    struct perf_accounting *accounting = &perf->accounting;
    uint64_t period_ns = perf_events_period_ns(&perf->events);
    uint64_t gap_ns = excess(total_ns, accounting->explained_ns);
    uint64_t missing_ns = MIN(gap_ns, allowance_ns(perf));

    accounting->exit_allowance_ns = MIN(gap_ns, accounting->exit_allowance_ns);

    uint64_t delivered_ns =
        perf_bursts_deliver(&perf->bursts, &perf->sampler->sink, accounting->exit_allowance_ns);
    /* Burst samples come by chance, so some time is kept for the next ones. */
    uint64_t kept_ns = perf->bursts.fds.count && !is_final ? MATERIAL_NS : 0;

    explain(accounting, delivered_ns);
    missing_ns = excess(missing_ns, delivered_ns + kept_ns) / period_ns * period_ns;
    if (!is_material(perf, missing_ns, total_ns, is_final))
        return;
    explain(accounting, missing_ns);
    charge_brief_threads(perf, MARKER_UNSAMPLED, missing_ns);
}

/* A thread without events is charged on its own, and at its own pace, so nothing compares then. */
static void reconcile_processes(struct perf_sampler *perf, bool is_final)
{
    struct perf_accounting *accounting = &perf->accounting;

    accounting->needs_restart |= sampler_count_uncovered(perf->sampler) > 0;
    if (accounting->needs_restart) {
        accounting->needs_restart = sampler_count_uncovered(perf->sampler) > 0;
        if (!accounting->needs_restart)
            restart_totals(perf);
        return;
    }

    uint64_t used_ns = perf_totals_read(&accounting->totals, &perf->sampler->target);
    uint64_t counted_ns = MAX(perf_events_read(&perf->events).time_ns, accounting->explained_ns);
    uint64_t missing_ns =
        excess(used_ns, counted_ns - accounting->counted_base_ns + accounting->uncounted_ns) /
        NS_PER_MS * NS_PER_MS;

    if (!is_material(perf, missing_ns, used_ns, is_final))
        return;
    accounting->uncounted_ns += missing_ns;
    charge_brief_threads(perf, kernel_marker(perf), missing_ns);
}

static void reconcile_totals(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    struct perf_accounting *accounting = &perf->accounting;
    uint64_t interval_ns = perf->events.fds.count / FDS_READ_PER_MS * NS_PER_MS +
                           (accounting->has_exits ? 0 : NS_PER_S);

    if (!is_final && drained_ns < accounting->read_ns + interval_ns)
        return;
    accounting->read_ns = drained_ns;
    accounting->has_exits = false;
    if (is_final || allowance_ns(perf) >= MATERIAL_NS || perf->bursts.fds.count)
        reconcile_brief_threads(perf, perf_events_read(&perf->events).time_ns, is_final);
    if (is_final || drained_ns >= accounting->totals.next_ns)
        reconcile_processes(perf, is_final);
}

void perf_accounting_reconcile(struct perf_sampler *perf, uint64_t drained_ns, bool is_final)
{
    /* What was missed along with lost samples is left out with them, so that shares stay right. */
    if (perf->accounting.needs_rebase) {
        rebase(perf);
        perf->accounting.explained_ns = perf_events_read(&perf->events).time_ns;
        perf->accounting.exit_allowance_ns = 0;
        perf_bursts_close(&perf->bursts, &perf->events);
        restart_totals(perf);
        return;
    }
    reconcile_threads(perf, drained_ns, is_final);
    reconcile_totals(perf, drained_ns, is_final);
}
