/* Keeps the property "name" on the program that the first process runs, through wrappers such as
 * taskset, env and the dynamic loader. */
#ifndef DPROF_COLLECT_TITLE_H
#define DPROF_COLLECT_TITLE_H

#include "collect/record/recorder.h"

struct title {
    pid_t pid;
    char *const *command;                /* NULL unless it was launched */
    char thread_name[PROCFS_NAME_BYTES]; /* as last seen */
    bool has_exec_records;
};

void title_start(struct title *title, struct tick_writer *ticks, pid_t pid, char *const *command,
                 bool has_exec_records);
/* For any thread whose name may have changed. */
void title_follow(struct title *title, struct tick_writer *ticks, const struct thread *thread,
                  bool is_exec);

#endif
