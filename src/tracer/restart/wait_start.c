#include "tracer/restart/wait_start.h"

#include <sched.h>
#include <unistd.h>

#include "base/clock.h"

#define MAX_POLL_GAP_NS (20 * NS_PER_MS)

/* The scheduler's clock leaves out interrupts and stolen time, so each CPU's is behind by its own
 * amount. To read the one that a thread last ran by, the tracer runs there too. */
static bool read_scheduler_clock(int cpu, uint64_t *clock_ns, uint64_t *now_ns)
{
    cpu_set_t allowed;
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET((size_t)cpu, &only);
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 ||
        sched_setaffinity(0, sizeof only, &only) != 0)
        return false;
    /* Asking for its CPU time brings the caller's figure up to date. */
    clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    bool is_read = procfs_read_last_run(getpid(), getpid(), clock_ns);

    *now_ns = clock_now_ns();
    sched_setaffinity(0, sizeof allowed, &allowed);
    return is_read;
}

static uint64_t find_last_run(pid_t pid, pid_t tid)
{
    struct task_stat stat;
    uint64_t ran_ns;
    uint64_t clock_ns;
    uint64_t now_ns;

    return procfs_read_last_run(pid, tid, &ran_ns) && procfs_read_stat(pid, tid, &stat) &&
                   read_scheduler_clock(stat.cpu, &clock_ns, &now_ns) && ran_ns <= clock_ns &&
                   clock_ns - ran_ns < now_ns
               ? now_ns - (clock_ns - ran_ns)
               : 0;
}

void wait_start_note_restart(struct wait_starts *starts, pid_t tid, uint64_t start_ns,
                             uint64_t length_ns)
{
    struct task_status status;

    if (procfs_read_status(tid, &status))
        starts->restarts[tid % WAIT_START_POLLS] =
            (struct restarted_wait){tid, status.voluntary_switches + 1, start_ns, length_ns};
}

/* By the scheduler's clock, a wait seems younger by all that was stolen from its CPU meanwhile. */
uint64_t wait_start_find(struct wait_starts *starts, pid_t pid, pid_t tid, uint64_t length_ns)
{
    const struct restarted_wait *restart = &starts->restarts[tid % WAIT_START_POLLS];
    struct task_status status;

    if (restart->tid == tid && restart->length_ns == length_ns &&
        procfs_read_status(tid, &status) &&
        status.voluntary_switches == restart->voluntary_switches)
        return restart->start_ns;

    struct wait_poll *last = &starts->polls[tid % WAIT_START_POLLS];
    uint64_t start_ns = find_last_run(pid, tid);
    struct run_time time = {0};

    procfs_read_run_time(pid, tid, &time);

    uint64_t now_ns = clock_now_ns();

    if (last->tid == tid && last->timeslices == time.timeslices)
        start_ns = last->start_ns;
    else if (last->tid == tid && !start_ns && now_ns < last->polled_ns + MAX_POLL_GAP_NS)
        start_ns = now_ns;
    *last = (struct wait_poll){time.timeslices ? tid : 0, time.timeslices, now_ns, start_ns};
    return start_ns;
}
