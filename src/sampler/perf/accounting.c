#include "sampler/perf/accounting.h"

#include "base/clock.h"
#include "sampler/offcpu/offcpu_sampler.h"
#include "sampler/perf/kernel_time.h"
#include "sampler/perf/thread.h"
#include "target/process_time.h"

enum {
    QUIET_THREADS_PER_TICK = 16,
    FDS_READ_PER_MS = 1,
    NOTABLE_STOLEN_PERCENT = 3,
    MATERIAL_FRACTION = 100,
    TOTALS_COST_FACTOR = 300,
};

#define ACTIVE_FOR_NS NS_PER_S
#define MAX_SURPLUS_NS (50 * NS_PER_MS)
#define MATERIAL_NS (30 * NS_PER_MS)

void perf_accounting_rebase_thread(const struct thread *thread)
{
    struct run_time time;
    struct task_stat stat;

    if (procfs_read_run_time(thread->process->pid, thread->tid, &time))
        thread_account(thread)->run_ns = time.run_ns;
    if (procfs_read_stat(thread->process->pid, thread->tid, &stat))
        thread_account(thread)->system_ns = stat.system_ns;
}

static void rebase_threads(struct perf_accounting *accounting)
{
    vec_for_each_value (const struct thread *, thread, &accounting->sampler->target.threads) {
        uint64_t recorded_ns = thread_account(thread)->run_ns;

        perf_accounting_rebase_thread(thread);
        if (accounting->has_lost_samples)
            offcpu_note_lost_cpu(accounting->sampler->offcpu, thread,
                                 excess(thread_account(thread)->run_ns, recorded_ns));
    }
    accounting->has_lost_samples = false;
}

struct ranked_process {
    uint64_t order;
    struct process *process;
};

static bool update_total(const struct target *target, struct process *process)
{
    struct task_stat stat;

    if (!process_time_read(process, &stat, &process_account(process)->total_ns))
        return false;
    process->parent = stat.parent;
    process_account(process)->is_counted_by_parent = target_process(target, stat.parent) != NULL;
    return true;
}

/* A child that is reaped meanwhile is missed if its parent is read first, and otherwise it is
 * counted twice. */
static uint64_t sum_totals_ns(const struct target *target, bool has_parents_first)
{
    AUTO_FREE VEC(struct ranked_process) ranked = {0};
    uint64_t total_ns = 0;

    vec_for_each_value (struct process *, process, &target->processes) {
        vec_push(&ranked, (struct ranked_process){
                              has_parents_first ? process->serial : ~process->serial, process});
    }
    vec_sort(&ranked, vec_compare_leading_key);
    for (size_t i = 0; i < ranked.count; i++)
        if (update_total(target, ranked.items[i].process))
            total_ns += process_account(ranked.items[i].process)->total_ns;
    return total_ns;
}

/* A child whose parent is in the target turns up in that one's total, and needs no reading. */
void perf_accounting_note_process_end(struct perf_accounting *accounting, struct process *process)
{
    const struct target *target = &accounting->sampler->target;
    const struct process *parent = target_process(target, process->parent);

    if (parent) {
        accounting->departed_ns +=
            process_account(parent)->autoreaps ? process_account(process)->total_ns : 0;
        return;
    }
    update_total(target, process);
    if (!process_account(process)->is_counted_by_parent)
        accounting->departed_ns += process_account(process)->total_ns;
}

/* The time that the processes have used since their totals were started. It may fall short for a
 * while, but never counts a child twice. */
static uint64_t read_totals(struct perf_accounting *accounting)
{
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t total_ns = sum_totals_ns(&accounting->sampler->target, true) + accounting->departed_ns;

    accounting->next_totals_ns =
        clock_now_ns() + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * TOTALS_COST_FACTOR;
    return excess(total_ns, accounting->totals_base_ns);
}

static void restart_totals(struct perf_accounting *accounting)
{
    accounting->counted_base_ns = perf_events_read(&accounting->events->fds).time_ns;
    accounting->uncounted_ns = accounting->departed_ns = accounting->next_totals_ns = 0;
    accounting->totals_base_ns = process_time_of_zombies(&accounting->sampler->target);
    accounting->totals_base_ns += sum_totals_ns(&accounting->sampler->target, false);
}

void perf_accounting_start(struct perf_accounting *accounting)
{
    *accounting = (struct perf_accounting){.sampler = accounting->sampler,
                                           .events = accounting->events,
                                           .bursts = accounting->bursts,
                                           .has_missed_cpu = accounting->has_missed_cpu};
    rebase_threads(accounting);
    restart_totals(accounting);
}

void perf_accounting_rebase(struct perf_accounting *accounting)
{
    rebase_threads(accounting);
    accounting->explained_ns = perf_events_read(&accounting->events->fds).time_ns;
    accounting->exit_allowance_ns = 0;
    perf_bursts_close(accounting->bursts, accounting->events);
    restart_totals(accounting);
}

/* A thread has a period in progress on each CPU that it has run on. */
static uint64_t unfinished_periods_ns(const struct perf_accounting *accounting)
{
    return perf_periods_longest_ns(perf_events_period_ns(accounting->events)) *
           accounting->events->rings.count;
}

void perf_accounting_note_exit(struct perf_accounting *accounting, const struct thread *thread,
                               uint64_t time_ns)
{
    uint64_t reconciled_ns = perf_thread(thread)->reconciled_ns;
    uint64_t unchecked_ns = accounting->events->sees_kernel
                                ? 0
                                : excess(time_ns, reconciled_ns ? reconciled_ns : thread->start_ns);

    accounting->has_exits = true;
    accounting->exit_allowance_ns += unfinished_periods_ns(accounting) + unchecked_ns;
}

static bool is_fully_sampled(const struct perf_accounting *accounting, const struct thread *thread)
{
    return accounting->events->sees_kernel && !thread_account(thread)->is_uncovered;
}

/* Time on a CPU without events is not known to be the kernel's. */
static const char *kernel_marker(const struct perf_accounting *accounting)
{
    return accounting->has_missed_cpu ? MARKER_UNSAMPLED : MARKER_KERNEL;
}

/* Time that unfinished periods could explain is the kernel's only as far as the thread's system
 * time says so. */
static uint64_t kernel_part_ns(const struct perf_accounting *accounting,
                               const struct thread *thread, uint64_t missing_ns)
{
    const struct thread_account *account = thread_account(thread);
    uint64_t certain_ns =
        account->is_uncovered ? 0 : excess(missing_ns, unfinished_periods_ns(accounting));
    struct task_stat stat = {0};

    if (is_fully_sampled(accounting, thread))
        return certain_ns;
    procfs_read_stat(thread->process->pid, thread->tid, &stat);
    return MAX(certain_ns, MIN(missing_ns, excess(stat.system_ns, account->system_ns)));
}

/* Samples include the time that a hypervisor steals, and run time doesn't. */
static void note_surplus(struct perf_accounting *accounting, struct thread *thread, uint64_t run_ns)
{
    struct thread_account *account = thread_account(thread);

    if (account->run_ns <= run_ns + MAX_SURPLUS_NS)
        return;
    accounting->stolen_ns += account->run_ns - run_ns - MAX_SURPLUS_NS;
    account->run_ns = run_ns + MAX_SURPLUS_NS;
    if (accounting->stolen_ns >
        MAX(MATERIAL_NS, accounting->explained_ns * NOTABLE_STOLEN_PERCENT / 100))
        sampler_notice(accounting->sampler,
                       "CPU time is too high by over %d%%, which a hypervisor or interrupts took; "
                       "`--backend ptrace` leaves that out",
                       NOTABLE_STOLEN_PERCENT);
}

static void reconcile_thread(struct perf_accounting *accounting, struct thread *thread,
                             uint64_t drained_ns, bool is_final)
{
    struct thread_account *account = thread_account(thread);
    uint64_t period_ns = perf_events_period_ns(accounting->events);
    struct run_time time;

    if (!target_read_run_time(thread, &time))
        return;

    uint64_t now_ns = clock_now_ns();
    /* Samples that are still in a ring are not missing, nor is what later ones will make up. */
    uint64_t pending_ns = account->is_uncovered ? 0
                                                : excess(now_ns, drained_ns) +
                                                      (is_final ? 0 : offcpu_owed_cpu_ns(thread));

    perf_thread(thread)->reconciled_ns = drained_ns;
    note_surplus(accounting, thread, time.run_ns);
    if (time.run_ns < account->run_ns + pending_ns + period_ns)
        return;

    uint64_t missing_ns = time.run_ns - account->run_ns - pending_ns;
    uint64_t kernel_ns = kernel_part_ns(accounting, thread, missing_ns) / period_ns * period_ns;
    uint64_t user_ns = account->is_uncovered ? (missing_ns - kernel_ns) / period_ns * period_ns : 0;

    if (!kernel_ns && !user_ns)
        return;
    account->run_ns += kernel_ns + user_ns;
    account->system_ns += kernel_ns;
    thread->active_ns = drained_ns;
    accounting->explained_ns += account->is_uncovered ? 0 : kernel_ns;
    if (kernel_ns && !accounting->has_missed_cpu)
        perf_kernel_time_charge(accounting->sampler, thread, kernel_ns);
    else if (kernel_ns)
        backend_charge(accounting->sampler, thread, MARKER_UNSAMPLED, kernel_ns);
    if (user_ns)
        backend_charge(accounting->sampler, thread, MARKER_UNSAMPLED, user_ns);
}

/* Active threads are read at every tick, and quiet ones in turns. */
static void reconcile_threads(struct perf_accounting *accounting, uint64_t drained_ns,
                              bool is_final)
{
    const struct target *target = &accounting->sampler->target;
    size_t count = target->threads.count;
    size_t first_turn = count ? accounting->next_quiet_thread % count : 0;
    size_t turns = MAX(QUIET_THREADS_PER_TICK, count / 20);

    for (size_t i = 0; i < count; i++) {
        struct thread *thread = target->threads.items[(first_turn + i) % count];

        if (thread->active_ns + ACTIVE_FOR_NS > drained_ns ||
            (!is_fully_sampled(accounting, thread) && (is_final || i < turns)))
            reconcile_thread(accounting, thread, drained_ns, is_final);
        if (is_final || thread->active_ns + ACTIVE_FOR_NS <= drained_ns)
            perf_kernel_time_flush(accounting->sampler, thread);
    }
    accounting->next_quiet_thread = first_turn + turns;
}

/* Small amounts are mostly noise, and would only add a row. */
static bool is_material(const struct perf_accounting *accounting, uint64_t missing_ns,
                        uint64_t total_ns, bool is_final)
{
    if (is_final && accounting->has_charged)
        return missing_ns > 0;
    return missing_ns >= (is_final ? MAX(MIN(total_ns / MATERIAL_FRACTION, MATERIAL_NS),
                                         3 * perf_events_period_ns(accounting->events))
                                   : MATERIAL_NS);
}

static void charge_brief_threads(struct perf_accounting *accounting, const char *marker,
                                 uint64_t time_ns)
{
    accounting->has_charged = true;
    backend_charge(accounting->sampler, NULL, marker, time_ns);
}

static uint64_t allowance_ns(const struct perf_accounting *accounting)
{
    uint64_t live_ns =
        accounting->sampler->target.threads.count * unfinished_periods_ns(accounting);

    return accounting->exit_allowance_ns + excess(live_ns, accounting->advanced_ns);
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
static void reconcile_brief_threads(struct perf_accounting *accounting, uint64_t total_ns,
                                    bool is_final)
{
    uint64_t period_ns = perf_events_period_ns(accounting->events);
    uint64_t gap_ns = excess(total_ns, accounting->explained_ns);
    uint64_t missing_ns = MIN(gap_ns, allowance_ns(accounting));

    accounting->exit_allowance_ns = MIN(gap_ns, accounting->exit_allowance_ns);

    uint64_t delivered_ns =
        perf_bursts_deliver(accounting->bursts, accounting->sampler, accounting->exit_allowance_ns);
    /* Burst samples come by chance, so some time is kept for the next ones. */
    uint64_t kept_ns = accounting->bursts->fds.count && !is_final ? MATERIAL_NS : 0;

    explain(accounting, delivered_ns);
    missing_ns = excess(missing_ns, delivered_ns + kept_ns) / period_ns * period_ns;
    if (!is_material(accounting, missing_ns, total_ns, is_final))
        return;
    explain(accounting, missing_ns);
    charge_brief_threads(accounting, MARKER_UNSAMPLED, missing_ns);
}

/* The totals don't compare while a thread lacks events: it is charged apart, at other times. */
static void reconcile_processes(struct perf_accounting *accounting, bool is_final)
{
    bool has_uncovered = cpu_account_count_uncovered(&accounting->sampler->target) > 0;

    if (has_uncovered || accounting->needs_restart) {
        accounting->needs_restart = has_uncovered;
        if (!has_uncovered)
            restart_totals(accounting);
        return;
    }

    uint64_t used_ns = read_totals(accounting);
    uint64_t counted_ns =
        MAX(perf_events_read(&accounting->events->fds).time_ns, accounting->explained_ns);
    uint64_t missing_ns =
        excess(used_ns, counted_ns - accounting->counted_base_ns + accounting->uncounted_ns) /
        NS_PER_MS * NS_PER_MS;

    if (!is_material(accounting, missing_ns, used_ns, is_final))
        return;
    accounting->uncounted_ns += missing_ns;
    charge_brief_threads(accounting, kernel_marker(accounting), missing_ns);
}

static void reconcile_totals(struct perf_accounting *accounting, uint64_t drained_ns, bool is_final)
{
    uint64_t interval_ns = accounting->events->fds.count / FDS_READ_PER_MS * NS_PER_MS +
                           (accounting->has_exits ? 0 : NS_PER_S);

    if (!is_final && drained_ns < accounting->read_ns + interval_ns)
        return;
    accounting->read_ns = drained_ns;
    accounting->has_exits = false;
    if (is_final || allowance_ns(accounting) >= MATERIAL_NS || accounting->bursts->fds.count)
        reconcile_brief_threads(accounting, perf_events_read(&accounting->events->fds).time_ns,
                                is_final);
    if (is_final || drained_ns >= accounting->next_totals_ns)
        reconcile_processes(accounting, is_final);
}

void perf_accounting_reconcile(struct perf_accounting *accounting, uint64_t drained_ns,
                               bool is_final)
{
    /* What was missed along with lost samples is left out with them, so that shares stay right. */
    if (accounting->has_lost_samples) {
        perf_accounting_rebase(accounting);
        return;
    }
    reconcile_threads(accounting, drained_ns, is_final);
    reconcile_totals(accounting, drained_ns, is_final);
}
