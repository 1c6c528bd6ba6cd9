#include "tracer/restart/wait_start.h"

#include "base/clock.h"

#define MAX_POLL_GAP_NS (20 * NS_PER_MS)
#define RETURN_NS NS_PER_MS /* of CPU time, within which a woken thread has left its call */
#define MAX_LATE_SHARE 0.03 /* of a timeout; the kernel's timers for sockets take an eighth */

/* Returns 0 if the scheduler's clock may have missed too much of the wait, since that would make
 * its timeout late. */
static uint64_t find_last_run(struct wait_starts *starts, pid_t pid, pid_t tid, uint64_t length_ns)
{
    struct task_stat stat;
    uint64_t ran_ns;

    if (!procfs_read_last_run(pid, tid, &ran_ns) || !procfs_read_stat(pid, tid, &stat))
        return 0;

    struct sched_clock_watch *watch = &starts->clocks[stat.cpu % WAIT_START_POLLS];

    if (!sched_clock_watch(watch, stat.cpu, ran_ns) || ran_ns > watch->last.clock_ns)
        return 0;

    /* What the clock has missed since the earlier reading doesn't matter. */
    struct sched_clock_reading reading =
        ran_ns <= watch->first.clock_ns ? watch->first : watch->last;
    uint64_t age_ns = reading.clock_ns - ran_ns;
    double missed_share = sched_clock_missed_share(watch);

    return age_ns < reading.now_ns && (double)age_ns * missed_share <=
                                          MAX_LATE_SHARE * (double)length_ns * (1 - missed_share)
               ? reading.now_ns - age_ns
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

uint64_t wait_start_find(struct wait_starts *starts, pid_t pid, pid_t tid, uint64_t length_ns)
{
    const struct restarted_wait *restart = &starts->restarts[tid % WAIT_START_POLLS];
    struct task_status status;

    if (restart->tid == tid && restart->length_ns == length_ns &&
        procfs_read_status(tid, &status) &&
        status.voluntary_switches == restart->voluntary_switches)
        return restart->start_ns;

    struct wait_poll *last = &starts->polls[tid % WAIT_START_POLLS];
    uint64_t start_ns = find_last_run(starts, pid, tid, length_ns);
    struct run_time time = {0};

    procfs_read_run_time(pid, tid, &time);

    uint64_t now_ns = clock_now_ns();

    if (last->tid == tid && last->time.timeslices == time.timeslices)
        start_ns = last->start_ns ? last->start_ns : start_ns;
    else if (last->tid == tid && !start_ns && now_ns < last->polled_ns + MAX_POLL_GAP_NS)
        start_ns = now_ns;
    *last = (struct wait_poll){time.timeslices ? tid : 0, time, now_ns, start_ns};
    return start_ns;
}

bool wait_start_may_be_ending(const struct wait_starts *starts, pid_t tid, struct run_time time)
{
    const struct wait_poll *last = &starts->polls[tid % WAIT_START_POLLS];

    return last->tid == tid && time.run_ns - last->time.run_ns < RETURN_NS;
}
