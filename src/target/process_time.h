/* The CPU time of whole processes, as getrusage(2) gives it. It includes threads that have ended,
 * children that have been reaped, and the last part of an exit, which no sample can reach. */
#ifndef DPROF_TARGET_PROCESS_TIME_H
#define DPROF_TARGET_PROCESS_TIME_H

#include "target/target.h"

/* Fails once the process has been reaped. The children's part comes in steps of 10 ms. */
bool process_time_read(const struct process *process, struct task_stat *stat, uint64_t *total_ns);
/* The time of children that have ended unseen. It will turn up in their parents' when reaped. */
uint64_t process_time_of_zombies(const struct target *target);

#endif
