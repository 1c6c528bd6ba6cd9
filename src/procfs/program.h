/* What a program was started with, from /proc: its arguments, environment and auxiliary vector. */
#ifndef DPROF_PROCFS_PROGRAM_H
#define DPROF_PROCFS_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* It needs no permission. */
size_t procfs_count_arguments(pid_t pid);
/* The arguments joined by spaces, which the caller frees; NULL if there are none. */
char *procfs_read_command(pid_t tid);
/* Sets the first `count` values of the auxiliary vector, by their type, or else to 0. */
void procfs_read_auxiliary(pid_t tid, bool is_compat, uint64_t *values, size_t count);

#endif
