/* The exit status of a process that another has reaped. Linux keeps it from 6.15 on, for whoever
 * opened a descriptor of the process in time. */
#ifndef DPROF_PROCFS_LIMITS_PIDFD_H
#define DPROF_PROCFS_LIMITS_PIDFD_H

#include <stdbool.h>
#include <sys/types.h>

/* Returns -1 on failure. */
int procfs_open_pidfd(pid_t pid);
/* The status is as from waitpid. */
bool procfs_read_exit_status(int pidfd, int *status);

#endif
