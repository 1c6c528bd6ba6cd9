/* Why a process can't be profiled, in one sentence with the remedy. */
#ifndef DPROF_PROCFS_PERMISSION_H
#define DPROF_PROCFS_PERMISSION_H

#include <sys/types.h>

#include "base/error.h"

/* Whether the id names a user process other than dprof that can still run. */
bool permission_check_process(pid_t pid, bool has_live_threads, struct error *error);

/* Each explains an errno. A `pid` of 0 means that dprof was refused even on itself. */
void permission_explain_perf(int cause, pid_t pid, struct error *error);
void permission_explain_ptrace(int cause, pid_t pid, pid_t tid, struct error *error);
/* For reading a thread's system call and memory. */
void permission_explain_memory(pid_t pid, struct error *error);
void permission_explain_locked_memory(struct error *error);

#endif
