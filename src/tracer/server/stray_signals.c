#include "tracer/server/stray_signals.h"

#include <signal.h>

#include "arch/system_call.h"
#include "base/clock.h"
#include "tracer/restart/timeout.h"

enum {
    MAX_CHECKED_THREADS = 64,
};

#define LATELY_NS (200 * NS_PER_MS)

bool stray_signals_include(pid_t tid, int number)
{
    bool is_ignored_by_default =
        number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH;
    struct task_status status;

    return procfs_read_status(tid, &status) &&
           (is_ignored_by_default ? ~status.caught_signals : status.ignored_signals) &
               stray_signals_bit(number);
}

uint64_t stray_signals_pending(pid_t tid)
{
    struct task_status status = {0};

    procfs_read_status(tid, &status);
    return status.pending_signals & ~status.blocked_signals;
}

static bool takes_child_signal(pid_t tid, struct task_status *status)
{
    return procfs_read_status(tid, status) &&
           !(status->blocked_signals & stray_signals_bit(SIGCHLD));
}

/* Only 32-bit code runs at addresses this low and has its stack there too. */
static bool waits_safely(pid_t pid, pid_t tid)
{
    struct blocked_call call;

    if (procfs_read_call(pid, tid, &call) != CALL_BLOCKED)
        return false;

    bool is_compat = call.pc <= UINT32_MAX && call.sp <= UINT32_MAX;
    struct system_call decoded = system_call_decode(pid, tid, &call, is_compat);

    return arch_call_is_plain_wait(&call, is_compat) && decoded.name != NAME_EPOLL_WAIT &&
           decoded.name != NAME_EPOLL_PWAIT2 && decoded.name != NAME_SIGTIMEDWAIT &&
           timeout_find(&decoded).kind == TIMEOUT_NONE;
}

/* One that keeps starting children may have the next by the time that it stops. */
static bool may_have_children(struct parents *parents, pid_t pid, pid_t tid)
{
    struct parent *known = &parents->items[pid % STRAY_SIGNALS_PARENTS];
    struct task_stat stat = {0};

    procfs_read_stat(pid, tid, &stat);
    if (stat.reaped_faults && (known->pid != pid || known->reaped_faults != stat.reaped_faults))
        *known = (struct parent){pid, stat.reaped_faults, clock_now_ns()};
    return (known->pid == pid && clock_now_ns() < known->reaped_ns + LATELY_NS) ||
           procfs_has_children(pid, tid);
}

/* With SIG_IGN the signal isn't sent, and with a handler the program expects it in any thread. */
bool stray_signals_endanger_others(struct parents *parents, pid_t pid, pid_t tid)
{
    struct task_status status;
    AUTO_FREE pid_vec tids = {0};

    if (!may_have_children(parents, pid, tid) || !takes_child_signal(tid, &status) ||
        ((status.caught_signals | status.ignored_signals) & stray_signals_bit(SIGCHLD)))
        return false;
    procfs_list_threads(pid, &tids);

    bool is_risky = tids.count > MAX_CHECKED_THREADS;

    for (size_t i = 0; i < tids.count && !is_risky; i++)
        is_risky = tids.items[i] != tid && !waits_safely(pid, tids.items[i]) &&
                   takes_child_signal(tids.items[i], &status);
    return is_risky;
}
