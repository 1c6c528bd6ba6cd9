/* From the ids that a thread has in its own PID namespace to those that dprof sees. */
#ifndef DPROF_TARGET_OUTER_IDS_H
#define DPROF_TARGET_OUTER_IDS_H

#include "target/target.h"

/* Looks among the target's threads and those too new to be known, the newest first. Of known
 * ones, it prefers that of `likely_pid`. Returns false, leaving the ids alone, if the thread is
 * gone. */
bool outer_ids_find(struct target *target, pid_t likely_pid, struct task_ids *ids);

#endif
