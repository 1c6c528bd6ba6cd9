/* Why a process can't be profiled, in one sentence with the remedy. */
#ifndef DPROF_PROCFS_PERMISSION_H
#define DPROF_PROCFS_PERMISSION_H

#include <sys/types.h>

#include "base/error.h"

/* Whether the id names a user process other than dprof that can still run. */
bool permission_check_process(pid_t pid, bool has_live_threads, struct error *error);

/* Each returns whether it has found the reason: the process's owner, which bars perf events and
 * ptrace alike, or Yama, which bars ptrace. */
bool permission_explain_ownership(pid_t pid, struct error *error);
bool permission_explain_yama(pid_t pid, struct error *error);
/* For reading a thread's system call and memory. */
void permission_explain_memory(pid_t pid, struct error *error);

#endif
