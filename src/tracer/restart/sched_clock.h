/* The clock by which the scheduler dates a thread's last run. It leaves out stolen time, and on
 * some kernels interrupts, so each CPU's falls behind at its own rate. */
#ifndef DPROF_TRACER_RESTART_SCHED_CLOCK_H
#define DPROF_TRACER_RESTART_SCHED_CLOCK_H

#include "procfs/system.h"

struct sched_clock_reading {
    uint64_t clock_ns;
    uint64_t now_ns; /* on the monotonic clock */
    struct cpu_ticks ticks;
};

/* Of one CPU. A zeroed one is empty. */
struct sched_clock_watch {
    int cpu;
    struct sched_clock_reading first;
    struct sched_clock_reading last;
};

/* Reads the clock again, unless the last reading is recent and not before `clock_ns`. Returns false
 * if it can't be read. */
bool sched_clock_watch(struct sched_clock_watch *watch, int cpu, uint64_t clock_ns);
void sched_clock_note(struct sched_clock_watch *watch, int cpu, struct sched_clock_reading reading);
/* The share of the time that the clock is taken to miss: what it has missed during the watch, or
 * what was stolen from all CPUs then or since boot, if that is more. It is large until the watch
 * has lasted some 40 ms. */
double sched_clock_missed_share(const struct sched_clock_watch *watch);

#endif
