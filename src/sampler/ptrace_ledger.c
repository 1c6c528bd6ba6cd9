#include "sampler/ptrace_ledger.h"

#include "base/clock.h"
#include "sampler/backend.h"

enum {
    MAX_CREDIT_PERIODS = 10,
    MAX_OWED_PERIODS = 20,
    MAKE_UP_FACTOR = 2,
};

#define WEIGHT_STEP_NS (100 * NS_PER_US) /* round weights compress better */
#define MATERIAL_NS (30 * NS_PER_MS)     /* the totals come in steps of 10 ms */
#define QUIET_AFTER_NS NS_PER_S

static uint64_t excess(uint64_t value, uint64_t base)
{
    return value - MIN(base, value);
}

/* The time in one mode that the thread has run and that isn't recorded yet. */
static uint64_t owed_ns(const struct thread *thread, bool is_system)
{
    uint64_t all_ns = excess(thread->ptrace.time.run_ns, thread->accounted_ns);
    uint64_t system_ns = MIN(excess(thread->ptrace.system_ns, thread->accounted_system_ns), all_ns);

    return is_system ? system_ns : all_ns - system_ns;
}

static uint64_t take(struct ptrace_ledger *ledger, struct thread *thread, bool is_system,
                     uint64_t limit_ns)
{
    uint64_t taken_ns = MIN(owed_ns(thread, is_system), limit_ns) / WEIGHT_STEP_NS * WEIGHT_STEP_NS;

    thread->accounted_ns += taken_ns;
    thread->accounted_system_ns += is_system ? taken_ns : 0;
    ledger->unexplained_ns -= (int64_t)taken_ns;
    return taken_ns;
}

static void charge_rest(struct ptrace_ledger *ledger, struct thread *thread, uint64_t at_least_ns)
{
    const struct sample_sink *sink = &ledger->sampler->sink;

    for (int is_system = 0; is_system <= 1; is_system++)
        if (owed_ns(thread, is_system) >= at_least_ns)
            sink->charge(sink->context, thread, is_system ? MARKER_KERNEL : MARKER_UNSAMPLED,
                         take(ledger, thread, is_system, UINT64_MAX));
}

static bool read_total(const struct process *process, struct task_stat *stat, uint64_t *total_ns)
{
    if (!procfs_read_process_stat(process->pid, stat) ||
        stat->start_boot_ns > process->known_boot_ns)
        return false;
    *total_ns = stat->user_ns + stat->system_ns + stat->children_ns;
    return true;
}

static bool update_total(struct ptrace_ledger *ledger, struct process *process)
{
    struct task_stat stat;
    uint64_t total_ns;

    if (!read_total(process, &stat, &total_ns))
        return false;
    ledger->unexplained_ns += (int64_t)excess(total_ns, process->total_ns);
    process->total_ns = total_ns;
    process->parent = stat.parent;
    return true;
}

void ptrace_ledger_add(struct ptrace_ledger *ledger, struct thread *thread)
{
    struct process *process = thread->process;
    struct task_stat stat;
    uint64_t total_ns;

    thread->accounted_ns = thread->accounted_system_ns = 0;
    if (procfs_read_stat(process->pid, thread->tid, &stat) &&
        stat.start_boot_ns <= ledger->start_boot_ns) {
        procfs_read_run_time(process->pid, thread->tid, &thread->ptrace.time);
        thread->accounted_ns = thread->ptrace.time.run_ns;
        thread->accounted_system_ns = thread->ptrace.system_ns = stat.system_ns;
    }
    if (!process->parent && read_total(process, &stat, &total_ns)) {
        process->parent = MAX(stat.parent, 1);
        process->total_ns = stat.start_boot_ns <= ledger->start_boot_ns ? total_ns : 0;
    }
}

/* A parent that reaps its children and exits can be found dead before they are. */
static void hand_up_reaped_children(struct ptrace_ledger *ledger, const struct process *parent)
{
    const struct target *target = &ledger->sampler->target;

    for (size_t i = 0; i < target->processes.count; i++) {
        struct process *child = target->processes.items[i];

        if (child->parent == parent->pid && !update_total(ledger, child))
            child->is_handed_up = true;
    }
}

/* A child's whole total will turn up again in its parent's. */
void ptrace_ledger_remove(struct ptrace_ledger *ledger, struct thread *thread)
{
    struct process *process = thread->process;

    charge_rest(ledger, thread, NS_PER_MS);
    if (process->thread_count > 1)
        return;

    bool is_total_final = update_total(ledger, process);
    bool is_counted_above =
        process->is_handed_up || target_process(&ledger->sampler->target, process->parent);

    if (is_counted_above)
        ledger->unexplained_ns -= (int64_t)process->total_ns;
    if (is_counted_above || is_total_final)
        hand_up_reaped_children(ledger, process);
}

static void note_clocks(struct thread *thread, struct run_time time, const struct task_stat *stat)
{
    struct ptrace_thread *own = &thread->ptrace;

    own->gained_ns = excess(time.run_ns, own->time.run_ns);
    own->recent.run_ns = own->recent.run_ns * 3 / 4 + own->gained_ns;
    own->waited_ns = excess(time.wait_ns, own->time.wait_ns);
    own->recent.wait_ns = own->recent.wait_ns * 3 / 4 + own->waited_ns;
    /* After an exec by another thread, that thread has this id, and its own clock. */
    if (time.run_ns < own->time.run_ns) {
        thread->accounted_ns = time.run_ns;
        thread->accounted_system_ns = stat->system_ns;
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
static void make_up(struct ptrace_ledger *ledger, struct thread *thread, uint64_t interval_ns)
{
    const struct sample_sink *sink = &ledger->sampler->sink;
    struct ptrace_thread *own = &thread->ptrace;
    uint64_t time_ns =
        has_run_briefly(own, interval_ns) ? take(ledger, thread, false, own->make_up_ns) : 0;

    own->make_up_ns = 0;
    if (time_ns)
        sink->extend_sample(sink->context, thread, time_ns);
}

void ptrace_ledger_observe(struct ptrace_ledger *ledger, struct thread *thread,
                           struct run_time time, const struct task_stat *stat, uint64_t interval_ns,
                           bool follows_gap)
{
    const struct sample_sink *sink = &ledger->sampler->sink;

    note_clocks(thread, time, stat);
    if (follows_gap) {
        uint64_t lost_ns =
            take(ledger, thread, false, UINT64_MAX) + take(ledger, thread, true, UINT64_MAX);

        sink->lost(sink->context, lost_ns / backend_period_ns(ledger->sampler), lost_ns);
    }
    make_up(ledger, thread, interval_ns);

    bool expects_sample =
        !thread->is_uncovered && thread->checked_ns < thread->active_ns + QUIET_AFTER_NS;

    charge_rest(ledger, thread,
                expects_sample ? MAX_OWED_PERIODS * backend_period_ns(ledger->sampler)
                               : WEIGHT_STEP_NS);
}

uint64_t ptrace_ledger_weigh(struct ptrace_ledger *ledger, struct thread *thread,
                             const struct stopped_state *state, uint64_t interval_ns)
{
    struct ptrace_thread *own = &thread->ptrace;
    /* "Running" includes waiting for a CPU. */
    double on_cpu =
        (double)own->recent.run_ns / (double)(own->recent.run_ns + own->recent.wait_ns + 1);

    bool is_short_burst = has_run_briefly(own, interval_ns);

    /* Credit that a system call left over is for the burst of work that it was part of. */
    if (state->has_blocked || is_short_burst)
        own->credit_ns = 0;
    if (state->has_blocked)
        return 0;
    own->credit_ns += MAX((uint64_t)((double)interval_ns * on_cpu), own->gained_ns);
    own->credit_ns = MIN(own->credit_ns, MAX_CREDIT_PERIODS * backend_period_ns(ledger->sampler));

    uint64_t weight_ns = take(ledger, thread, state->is_in_system_call, own->credit_ns);

    if (is_short_burst && weight_ns && !state->is_in_system_call)
        own->make_up_ns = own->credit_ns * MAKE_UP_FACTOR;
    own->credit_ns = state->is_in_system_call ? own->credit_ns - weight_ns : 0;
    return weight_ns;
}

/* Returns whether every process was still there. It drops those that weren't. */
static bool update_totals(struct ptrace_ledger *ledger)
{
    struct target *target = &ledger->sampler->target;
    bool are_all_there = true;

    for (size_t i = target->processes.count; i--;) {
        if (!update_total(ledger, target->processes.items[i])) {
            target_remove_process(target, target->processes.items[i]);
            are_all_there = false;
        }
    }
    return are_all_there;
}

void ptrace_ledger_settle(struct ptrace_ledger *ledger, bool is_final)
{
    struct sampler *sampler = ledger->sampler;
    const struct target *target = &sampler->target;
    /* A child that is reaped during a pass may be in two totals, until the next pass drops it. */
    update_totals(ledger);

    bool are_all_there = update_totals(ledger);
    int64_t missing_ns = 0;

    for (size_t i = 0; i < target->threads.count; i++) {
        struct thread *thread = target->threads.items[i];
        struct run_time time = thread->ptrace.time;

        target_read_run_time(thread, &time);
        if (is_final) {
            thread->ptrace.time = time;
            charge_rest(ledger, thread, WEIGHT_STEP_NS);
        }
        missing_ns -= (int64_t)excess(time.run_ns, thread->accounted_ns);
    }
    missing_ns += ledger->unexplained_ns;
    if (!are_all_there || missing_ns < (int64_t)MATERIAL_NS)
        return;
    ledger->unexplained_ns -= missing_ns;
    sampler->sink.charge(sampler->sink.context, NULL, MARKER_UNSAMPLED, (uint64_t)missing_ns);
}
