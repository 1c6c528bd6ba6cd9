#include "sampler/ptrace/accounting.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "sampler/ptrace/thread.h"
#include "target/process_time.h"

enum {
    MAX_CREDIT_PERIODS = 10,
    MAX_UNRECORDED_PERIODS = 20,
    BACKLOG_PERIODS = 3,
    MAKE_UP_FACTOR = 2,
    MATERIAL_FRACTION = 100,
};

#define WEIGHT_STEP_NS (100 * NS_PER_US) /* round weights compress better */
#define MATERIAL_NS (30 * NS_PER_MS)     /* the totals come in steps of 10 ms */
#define NOISE_NS (3 * NS_PER_MS)         /* about what an exec takes */
#define MAX_BRIEF_CREDIT_NS (100 * NS_PER_MS)
#define QUIET_AFTER_NS NS_PER_S

/* The time in one mode that the thread has run and that isn't recorded yet. */
static uint64_t unrecorded_ns(const struct thread *thread, bool is_system)
{
    const struct ptrace_thread *own = ptrace_thread(thread);
    uint64_t all_ns = excess(own->time.run_ns, thread_account(thread)->run_ns);
    uint64_t system_ns = MIN(excess(own->system_ns, thread_account(thread)->system_ns), all_ns);

    return is_system ? system_ns : all_ns - system_ns;
}

static uint64_t take(struct ptrace_accounting *accounting, struct thread *thread, bool is_system,
                     uint64_t limit_ns)
{
    uint64_t taken_ns =
        MIN(unrecorded_ns(thread, is_system), limit_ns) / WEIGHT_STEP_NS * WEIGHT_STEP_NS;

    thread_account(thread)->run_ns += taken_ns;
    ptrace_process(thread->process)->explained_ns += taken_ns;
    thread_account(thread)->system_ns += is_system ? taken_ns : 0;
    accounting->taken_ns += taken_ns;
    accounting->unexplained_ns -= (int64_t)taken_ns;
    accounting->unexplained_system_ns -= is_system ? (int64_t)taken_ns : 0;
    return taken_ns;
}

static void charge_rest(struct ptrace_accounting *accounting, struct thread *thread,
                        uint64_t at_least_ns)
{
    for (int is_system = 0; is_system <= 1; is_system++)
        if (unrecorded_ns(thread, is_system) >= at_least_ns)
            backend_charge(accounting->sampler, thread,
                           is_system ? MARKER_KERNEL : MARKER_UNSAMPLED,
                           take(accounting, thread, is_system, UINT64_MAX));
}

static uint64_t system_total_ns(const struct task_stat *stat)
{
    return stat->system_ns + stat->children_system_ns;
}

static bool update_total(struct ptrace_accounting *accounting, struct process *process)
{
    struct task_stat stat;
    uint64_t total_ns;

    if (!process_time_read(process, &stat, &total_ns))
        return false;
    accounting->unexplained_ns += (int64_t)excess(total_ns, process_account(process)->total_ns);
    process_account(process)->total_ns = total_ns;
    accounting->unexplained_system_ns +=
        (int64_t)excess(system_total_ns(&stat), ptrace_process(process)->system_ns);
    ptrace_process(process)->system_ns = system_total_ns(&stat);
    process->parent = stat.parent;
    return true;
}

/* A start in /proc is rounded down, so what was born just after the recording's can seem older. */
static bool precedes_start(const struct ptrace_accounting *accounting, const struct thread *thread,
                           const struct task_stat *stat)
{
    return thread->start_ns <= accounting->sampler->start_ns ||
           stat->start_boot_ns + PROCFS_TICK_NS <= accounting->start_boot_ns;
}

static void add_process(const struct ptrace_accounting *accounting, const struct thread *thread)
{
    struct process *process = thread->process;
    struct task_stat stat;
    uint64_t total_ns;

    if (!process_time_read(process, &stat, &total_ns))
        return;
    if (!precedes_start(accounting, thread, &stat))
        total_ns = 0;
    process->parent = MAX(stat.parent, 1);
    process_account(process)->total_ns = ptrace_process(process)->explained_ns = total_ns;
    ptrace_process(process)->system_ns = total_ns ? system_total_ns(&stat) : 0;
}

void ptrace_accounting_add(struct ptrace_accounting *accounting, struct thread *thread)
{
    struct ptrace_thread *own = ptrace_thread(thread);
    struct task_stat stat;

    own->is_new = !procfs_read_stat(thread->process->pid, thread->tid, &stat) ||
                  !precedes_start(accounting, thread, &stat);
    if (!own->is_new) {
        procfs_read_run_time(thread->process->pid, thread->tid, &own->time);
        own->system_ns = stat.system_ns;
    }
    thread_account(thread)->run_ns = own->time.run_ns;
    thread_account(thread)->system_ns = own->system_ns;
    if (!thread->process->parent)
        add_process(accounting, thread);
}

/* A parent that reaps its children and exits can be found dead before they are. */
static void mark_reaped_children(struct ptrace_accounting *accounting, const struct process *parent)
{
    const struct target *target = &accounting->sampler->target;

    vec_for_each_value (struct process *, child, &target->processes)
        if (child->parent == parent->pid && !update_total(accounting, child))
            process_account(child)->is_counted_by_parent = true;
}

/* A child's whole total will turn up again in its parent's. */
void ptrace_accounting_remove(struct ptrace_accounting *accounting, struct thread *thread)
{
    const struct process_account *account = process_account(thread->process);
    const struct ptrace_process *own = ptrace_process(thread->process);
    struct process *process = thread->process;

    accounting->brief_credit_ns += held_samples_take(
        ptrace_thread(thread)->was_in_call ? &accounting->brief_in_calls : &accounting->brief,
        &thread_account(thread)->held);
    if (ptrace_thread(thread)->is_new && ptrace_thread(thread)->poll_count == 1)
        accounting->brief_credit_ns += ptrace_thread(thread)->escaped_ns;

    bool is_total_final = process->thread_count == 1 && update_total(accounting, process);

    /* Until a process is reaped, its first thread's clock shows what it ran after the last round.
     */
    if (is_total_final && thread->tid == process->pid)
        target_read_run_time(thread, &ptrace_thread(thread)->time);
    charge_rest(accounting, thread, NS_PER_MS);
    if (process->thread_count > 1)
        return;

    const struct process *parent = target_process(&accounting->sampler->target, process->parent);
    bool is_counted_above =
        parent ? !process_account(parent)->autoreaps : account->is_counted_by_parent;

    if (is_counted_above) {
        accounting->unexplained_ns -= (int64_t)account->total_ns;
        accounting->unexplained_system_ns -= (int64_t)own->system_ns;
    } else {
        /* Its last total may be older than its last samples. */
        accounting->unexplained_ns += (int64_t)excess(own->explained_ns, account->total_ns);
        if (process->pid == accounting->sampler->launched_pid && !accounting->command_ns)
            accounting->command_ns = MAX(own->explained_ns, account->total_ns);
    }
    if (is_counted_above || is_total_final)
        mark_reaped_children(accounting, process);
}

static void note_clocks(struct thread *thread, struct run_time time, const struct task_stat *stat)
{
    struct ptrace_thread *own = ptrace_thread(thread);

    own->gained_ns = excess(time.run_ns, own->time.run_ns);
    own->recent.run_ns = own->recent.run_ns * 3 / 4 + own->gained_ns;
    own->waited_ns = excess(time.wait_ns, own->time.wait_ns);
    own->recent.wait_ns = own->recent.wait_ns * 3 / 4 + own->waited_ns;
    /* After an exec by another thread, that thread has this id, and its own clock. */
    if (time.run_ns < own->time.run_ns) {
        thread_account(thread)->run_ns = time.run_ns;
        thread_account(thread)->system_ns = stat->system_ns;
    }
    own->time = time;
    own->system_ns = stat->system_ns;
}

static bool has_run_briefly(const struct ptrace_thread *own, uint64_t interval_ns)
{
    return own->gained_ns + own->waited_ns < interval_ns / 2;
}

/* Short bursts are hit by chance, and some end before the stop, so a hit makes up for misses. The
 * start of a long burst looks the same, and only the round after it tells them apart. */
static void make_up(struct ptrace_accounting *accounting, struct thread *thread,
                    uint64_t interval_ns)
{
    struct ptrace_thread *own = ptrace_thread(thread);
    uint64_t time_ns =
        has_run_briefly(own, interval_ns) ? take(accounting, thread, false, own->make_up_ns) : 0;

    own->make_up_ns = 0;
    if (time_ns)
        backend_extend_sample(accounting->sampler, thread, time_ns);
}

void ptrace_accounting_observe(struct ptrace_accounting *accounting, struct thread *thread,
                               struct run_time time, const struct task_stat *stat,
                               uint64_t interval_ns, bool follows_gap)
{
    note_clocks(thread, time, stat);
    if (++ptrace_thread(thread)->poll_count > 1)
        held_samples_free(&thread_account(thread)->held);
    if (follows_gap) {
        uint64_t lost_ns = take(accounting, thread, false, UINT64_MAX) +
                           take(accounting, thread, true, UINT64_MAX);

        backend_add_lost(accounting->sampler, lost_ns / backend_period_ns(accounting->sampler),
                         lost_ns);
    }
    make_up(accounting, thread, interval_ns);

    bool expects_sample = !thread_account(thread)->is_uncovered &&
                          ptrace_thread(thread)->checked_ns < thread->active_ns + QUIET_AFTER_NS;

    charge_rest(accounting, thread,
                expects_sample ? MAX_UNRECORDED_PERIODS * backend_period_ns(accounting->sampler)
                               : WEIGHT_STEP_NS);
}

/* On a busy machine a thread waits for a CPU through whole rounds, which looks like resting, and is
 * often found in a system call. If it hasn't slept, what was left over is all of this one burst. */
static uint64_t take_left_over(struct ptrace_accounting *accounting, struct thread *thread)
{
    struct ptrace_thread *own = ptrace_thread(thread);
    uint64_t grown_ns = excess(unrecorded_ns(thread, false), own->left_ns);
    struct task_status status;

    own->left_ns = MIN(own->left_ns, unrecorded_ns(thread, false));
    if ((own->has_not_slept && grown_ns < backend_period_ns(accounting->sampler) / 2) ||
        !procfs_read_status(thread->tid, &status))
        return 0;
    own->has_not_slept = status.voluntary_switches <= own->voluntary_switches;
    own->voluntary_switches = status.voluntary_switches;

    uint64_t taken_ns = own->has_not_slept ? take(accounting, thread, false, grown_ns) : 0;

    own->left_ns = unrecorded_ns(thread, false);
    return taken_ns;
}

uint64_t ptrace_accounting_weigh(struct ptrace_accounting *accounting, struct thread *thread,
                                 const struct stopped_state *state, uint64_t interval_ns)
{
    struct ptrace_thread *own = ptrace_thread(thread);
    /* "Running" includes waiting for a CPU. */
    double on_cpu =
        (double)own->recent.run_ns / (double)(own->recent.run_ns + own->recent.wait_ns + 1);

    bool is_short_burst = has_run_briefly(own, interval_ns);

    own->was_in_call = state->is_in_system_call;
    /* Credit that a system call left over is for the burst of work that it was part of. */
    if (state->has_blocked || is_short_burst)
        own->credit_ns = 0;
    if (state->has_blocked)
        return 0;
    own->credit_ns += MAX((uint64_t)((double)interval_ns * on_cpu), own->gained_ns);
    own->credit_ns =
        MIN(own->credit_ns, MAX_CREDIT_PERIODS * backend_period_ns(accounting->sampler));

    uint64_t weight_ns = take(accounting, thread, state->is_in_system_call, own->credit_ns);

    if (is_short_burst && weight_ns && !state->is_in_system_call)
        own->make_up_ns = own->credit_ns * MAKE_UP_FACTOR;
    own->credit_ns = state->is_in_system_call ? own->credit_ns - weight_ns : 0;
    return weight_ns + (state->is_in_system_call ? 0 : take_left_over(accounting, thread));
}

uint64_t ptrace_accounting_take_backlog(struct ptrace_accounting *accounting, struct thread *thread)
{
    uint64_t grown_ns = excess(unrecorded_ns(thread, false), ptrace_thread(thread)->left_ns);

    if (grown_ns < BACKLOG_PERIODS * backend_period_ns(accounting->sampler))
        return 0;

    uint64_t taken_ns = take_left_over(accounting, thread);

    ptrace_thread(thread)->credit_ns = excess(ptrace_thread(thread)->credit_ns, taken_ns);
    return taken_ns;
}

void ptrace_accounting_hold(struct sample sample, uint64_t interval_ns)
{
    const struct ptrace_thread *own = ptrace_thread(sample.thread);

    sample.weight_ns = excess(interval_ns, sample.weight_ns);
    if (own->is_new && own->poll_count == 1)
        held_samples_add(&thread_account(sample.thread)->held, &sample, 0, clock_now_ns());
}

bool ptrace_accounting_update(struct ptrace_accounting *accounting)
{
    struct target *target = &accounting->sampler->target;
    bool are_all_there = true;

    for (size_t i = target->processes.count; i--;) {
        if (!update_total(accounting, target->processes.items[i])) {
            target_remove_process(target, target->processes.items[i]);
            are_all_there = false;
        }
    }
    return are_all_there;
}

/* /proc rounds the time of a command's children down, and its parent is told the exact total. */
static void complete_command(struct ptrace_accounting *accounting)
{
    const struct sampler *sampler = accounting->sampler;
    struct child_end end;

    if (!accounting->command_ns ||
        !tracer_wait_for_child(sampler->tracer, sampler->launched_pid, WNOHANG | WNOWAIT, &end))
        return;
    accounting->unexplained_ns += (int64_t)excess(end.cpu_ns, accounting->command_ns);
    accounting->command_ns = MAX(accounting->command_ns, end.cpu_ns);
}

/* Less is mostly noise, and would only add a row. */
static uint64_t material_ns(const struct ptrace_accounting *accounting, bool is_final)
{
    if (!is_final)
        return MATERIAL_NS;
    return accounting->has_charged
               ? NS_PER_MS
               : MAX(MIN(accounting->taken_ns / MATERIAL_FRACTION, MATERIAL_NS), NOISE_NS);
}

/* Samples of brief threads come by chance, so some time is kept for the next ones. */
static void charge_brief_threads(struct ptrace_accounting *accounting, uint64_t missing_ns,
                                 bool is_final)
{
    uint64_t due_ns = MIN(accounting->brief_credit_ns, missing_ns);
    uint64_t system_ns = MIN((uint64_t)MAX(accounting->unexplained_system_ns, 0), missing_ns);
    uint64_t in_calls_ns =
        held_samples_deliver(&accounting->brief_in_calls, accounting->sampler, NULL,
                             MIN(held_samples_weight_ns(&accounting->brief_in_calls), system_ns));
    uint64_t delivered_ns =
        in_calls_ns + held_samples_deliver(&accounting->brief, accounting->sampler, NULL,
                                           excess(due_ns, in_calls_ns));

    accounting->brief_credit_ns =
        MIN(excess(accounting->brief_credit_ns, delivered_ns), MAX_BRIEF_CREDIT_NS);

    uint64_t rest_ns =
        excess(missing_ns, delivered_ns + (is_final ? 0 : accounting->brief_credit_ns));

    accounting->unexplained_system_ns -= (int64_t)in_calls_ns;
    accounting->unexplained_ns -= (int64_t)delivered_ns;
    accounting->has_charged |= delivered_ns > 0;
    if (rest_ns < material_ns(accounting, is_final))
        return;
    accounting->unexplained_ns -= (int64_t)rest_ns;
    accounting->unexplained_system_ns =
        MIN(accounting->unexplained_system_ns, (int64_t)(missing_ns - delivered_ns - rest_ns));
    accounting->has_charged = true;
    backend_charge(accounting->sampler, NULL, MARKER_UNSAMPLED, rest_ns);
}

void ptrace_accounting_reconcile(struct ptrace_accounting *accounting, bool is_final)
{
    const struct target *target = &accounting->sampler->target;
    /* A child that is reaped during a pass may be in two totals, until the next pass drops it. */
    ptrace_accounting_update(accounting);

    bool are_all_there = ptrace_accounting_update(accounting);
    int64_t missing_ns = 0;

    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        struct run_time time = ptrace_thread(thread)->time;

        target_read_run_time(thread, &time);
        if (is_final) {
            ptrace_thread(thread)->time = time;
            charge_rest(accounting, thread, WEIGHT_STEP_NS);
        }
        missing_ns -= (int64_t)excess(time.run_ns, thread_account(thread)->run_ns);
    }
    if (is_final)
        complete_command(accounting);
    missing_ns += accounting->unexplained_ns;
    if (are_all_there || is_final)
        charge_brief_threads(accounting, (uint64_t)MAX(missing_ns, 0), is_final);
}
