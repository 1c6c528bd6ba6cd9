#include "sampler/tracer/escorts.h"

#include "base/clock.h"

enum {
    TIME_PER_LOOKING_TIME = 50,
};

#define LOOK_INTERVAL_NS (10 * NS_PER_MS)
#define LINGER_NS (100 * NS_PER_MS)

static bool is_escort(const struct tracee *tracee)
{
    return tracee->state == TRACEE_ESCORTING;
}

/* A thread that was woken for a signal has its call cut short even if another takes that signal. It
 * then doesn't stop by itself. */
static void stop_woken(void *context, pid_t pid)
{
    const struct seized *seized = context;
    struct blocked_call call;

    for (size_t i = 0; i < seized->list.count; i++) {
        struct tracee *tracee = seized->list.items[i];

        if (tracee->pid != pid)
            continue;
        if (tracee->state == TRACEE_FOLLOWED)
            tracee->may_be_woken = true;
        else if (tracee_is_idle_escort(tracee) &&
                 procfs_read_call(pid, tracee->tid, &call) == CALL_RUNNING)
            tracee_interrupt(tracee);
    }
}

void escorts_init(struct escorts *escorts, struct seized *seized, struct wait_starts *wait_starts)
{
    *escorts = (struct escorts){.seized = seized, .siblings.wait_starts = wait_starts};
    seized->tools.on_signal = stop_woken;
    seized->tools.context = seized;
}

/* Escorts miss a signal that comes in the last microsecond of the stop, or as they are let go of.
 * SIGCHLD is too frequent for that, so no stop is made where it could do harm. */
enum escorts_need escorts_gather(struct escorts *escorts, pid_t pid, pid_t tid)
{
    if (procfs_count_threads(pid) < 2)
        return ESCORTS_ARE_NEEDLESS;
    if (stray_signals_endanger_others(&escorts->parents, pid, tid))
        return ESCORTS_WOULD_NOT_DO;
    if (tid != pid)
        return ESCORTS_ARE_NEEDLESS;
    procfs_list_threads(pid, &escorts->tids);
    siblings_look(&escorts->siblings, pid, &escorts->tids);
    if (siblings_have_busy_parent(&escorts->siblings, pid, &escorts->tids))
        return ESCORTS_WOULD_NOT_DO;
    seized_take_escorts(escorts->seized, pid, &escorts->tids);
    for (size_t i = 0; i < escorts->seized->list.count; i++)
        if (escorts->seized->list.items[i]->pid == pid)
            escorts->seized->list.items[i]->needed_ns = clock_now_ns();
    escorts->next_look_ns = MAX(escorts->next_look_ns, clock_now_ns() + LOOK_INTERVAL_NS);
    return ESCORTS_ARE_READY;
}

/* A followed wait may last for hours, and takes the signals itself until its one last stop. */
bool escorts_are_needed(const struct escorts *escorts, pid_t pid)
{
    const struct tracee *first = seized_find(escorts->seized, pid);

    return first && first->has_escorts &&
           (first->state != TRACEE_FOLLOWED || first->resumption.kind != RESUMES_WAIT);
}

void escorts_promote(const struct escorts *escorts, struct tracee *tracee)
{
    tracee->state = TRACEE_STOPPING;
    tracee->since_ns = clock_now_ns();
    tracee->began_ns = siblings_wait_start(&escorts->siblings, tracee->tid);
}

/* It is stopped to be let go of, if it runs or its wait would go on by itself. */
static void dismiss(struct tracee *tracee)
{
    struct task_status status;
    struct blocked_call call;
    bool is_running = procfs_read_call(tracee->pid, tracee->tid, &call) == CALL_RUNNING;

    if (is_running || (stray_signals_are_harmless(tracee->pid, tracee->tid) &&
                       procfs_read_status(tracee->tid, &status) && !status.has_seccomp_filter))
        tracee_dismiss(tracee);
}

static void tend_process(struct escorts *escorts, pid_t pid, uint64_t now_ns)
{
    const struct seized *seized = escorts->seized;
    bool is_needed = escorts_are_needed(escorts, pid);

    escorts->tids.count = 0;
    if (is_needed) {
        procfs_list_threads(pid, &escorts->tids);
        seized_take_escorts(escorts->seized, pid, &escorts->tids);
        escorts->tids.count = 0;
    }
    for (size_t i = 0; i < seized->list.count; i++) {
        struct tracee *tracee = seized->list.items[i];

        if (tracee->pid != pid || !is_escort(tracee))
            continue;
        if (is_needed)
            tracee->needed_ns = now_ns;
        else if (now_ns > tracee->needed_ns + LINGER_NS)
            dismiss(tracee);
        if (is_escort(tracee))
            vec_push(&escorts->tids, tracee->tid);
    }
    siblings_look(&escorts->siblings, pid, &escorts->tids);
}

/* The caller frees it. */
static pid_vec list_processes(const struct seized *seized)
{
    pid_vec pids = {0};

    for (size_t i = 0; i < seized->list.count; i++) {
        size_t at = 0;

        while (at < pids.count && pids.items[at] != seized->list.items[i]->pid)
            at++;
        if (at == pids.count && is_escort(seized->list.items[i]))
            vec_push(&pids, seized->list.items[i]->pid);
    }
    return pids;
}

void escorts_tend(struct escorts *escorts)
{
    uint64_t now_ns = clock_now_ns();

    if (now_ns < escorts_due_ns(escorts))
        return;

    pid_vec pids = list_processes(escorts->seized);

    for (size_t i = 0; i < pids.count; i++)
        tend_process(escorts, pids.items[i], now_ns);
    vec_free(&pids);
    escorts->next_look_ns =
        now_ns + MAX(LOOK_INTERVAL_NS, (clock_now_ns() - now_ns) * TIME_PER_LOOKING_TIME);
}

uint64_t escorts_due_ns(const struct escorts *escorts)
{
    for (size_t i = 0; i < escorts->seized->list.count; i++)
        if (is_escort(escorts->seized->list.items[i]))
            return escorts->next_look_ns;
    return UINT64_MAX;
}

bool escorts_are_all_that_is_left(const struct escorts *escorts)
{
    const struct seized *seized = escorts->seized;

    for (size_t i = 0; i < seized->list.count; i++)
        if (!tracee_is_idle_escort(seized->list.items[i]))
            return false;
    return seized->list.count != 0;
}

/* Seizing one again fails, but only after any exec in its process. */
void escorts_await_execs(const struct escorts *escorts)
{
    const struct seized *seized = escorts->seized;

    for (size_t i = 0; i < seized->list.count; i++)
        if (!i || seized->list.items[i]->pid != seized->list.items[i - 1]->pid)
            seized_take(seized, seized->list.items[i]->tid);
}

void escorts_forget(const struct escorts *escorts)
{
    for (size_t i = 0; i < escorts->seized->list.count; i++)
        escorts->seized->list.items[i]->state = TRACEE_RELEASED;
    seized_drop_released(escorts->seized);
}
