#include "tracer/restart/sched_clock.h"

#include <sched.h>
#include <unistd.h>

#include "base/clock.h"
#include "procfs/task.h"

#define LEAST_WATCH_NS (40 * NS_PER_MS)
#define STALE_NS (3 * NS_PER_S)
#define UNWATCHED_SHARE 0.5

/* To read a CPU's clock, the caller runs there. */
static bool read_clock(int cpu, struct sched_clock_reading *reading)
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

    bool is_read = procfs_read_last_run(getpid(), getpid(), &reading->clock_ns);

    reading->now_ns = clock_now_ns();
    sched_setaffinity(0, sizeof allowed, &allowed);
    reading->ticks = procfs_read_cpu_ticks();
    return is_read;
}

void sched_clock_note(struct sched_clock_watch *watch, int cpu, struct sched_clock_reading reading)
{
    if (watch->cpu != cpu || !watch->last.now_ns || reading.now_ns > watch->last.now_ns + STALE_NS)
        *watch = (struct sched_clock_watch){.cpu = cpu, .first = reading};
    watch->last = reading;
}

/* Each reading can wake an idle CPU, which itself gives a hypervisor the chance to steal. */
bool sched_clock_watch(struct sched_clock_watch *watch, int cpu, uint64_t clock_ns)
{
    struct sched_clock_reading reading;

    if (watch->cpu == cpu && clock_ns <= watch->last.clock_ns &&
        clock_now_ns() < watch->last.now_ns + LEAST_WATCH_NS)
        return true;
    if (!read_clock(cpu, &reading))
        return false;
    sched_clock_note(watch, cpu, reading);
    return true;
}

static double stolen_share(struct cpu_ticks from, struct cpu_ticks to)
{
    return to.all > from.all && to.stolen > from.stolen
               ? MIN((double)(to.stolen - from.stolen) / (double)(to.all - from.all), 1)
               : 0;
}

/* The work that a hypervisor steals from moves between CPUs, so the others count too. */
double sched_clock_missed_share(const struct sched_clock_watch *watch)
{
    uint64_t watched_ns = watch->last.now_ns - watch->first.now_ns;
    double counted_ns = (double)(watch->last.clock_ns - watch->first.clock_ns);
    double share =
        watched_ns < LEAST_WATCH_NS ? UNWATCHED_SHARE : 1 - counted_ns / (double)watched_ns;
    double lately = stolen_share(watch->first.ticks, watch->last.ticks);
    double usually = stolen_share((struct cpu_ticks){0}, watch->last.ticks);

    return MAX(share, MAX(lately, usually));
}
