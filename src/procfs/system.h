/* Facts from /proc about the kernel, and about no process of the target. */
#ifndef DPROF_PROCFS_SYSTEM_H
#define DPROF_PROCFS_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The id that was given out last, to a process or a thread; 0 if unknown. */
pid_t procfs_last_id(void);
/* How far dprof's time namespace has set its monotonic clock ahead of the kernel's. */
int64_t procfs_read_clock_offset(void);
/* Whether dprof is in the first PID namespace, whose ids are those that tracepoints give. */
bool procfs_has_kernel_ids(void);

/* Of all CPUs, since boot. */
struct cpu_ticks {
    uint64_t all;
    uint64_t stolen; /* by a hypervisor */
};

struct cpu_ticks procfs_read_cpu_ticks(void);
/* A number under /proc/sys, such as "kernel/perf_event_paranoid". */
bool procfs_read_setting(const char *name, long *value);

#endif
