/* Finds the CPUs that a target may run on. The kernel's list of those that are online can be
 * incomplete: a container may be shown another, and CPUs can be added later. */
#ifndef DPROF_SAMPLER_PERF_CPU_LIST_H
#define DPROF_SAMPLER_PERF_CPU_LIST_H

#include <sched.h>
#include <stdbool.h>
#include <sys/types.h>

enum {
    CPU_LIST_MAX = 8192, /* the most that Linux can be built for */
};

/* A zeroed one is empty. */
struct cpu_list {
    cpu_set_t bits[CPU_LIST_MAX / CPU_SETSIZE];
};

/* Adds those that are online, and those that dprof or the first process may use. */
void cpu_list_add_usual(struct cpu_list *list);
void cpu_list_add_allowed(struct cpu_list *list, pid_t tid);
bool cpu_list_has(const struct cpu_list *list, int cpu);

#endif
