/* Keeps threads' files in /proc open, which makes a reading three times cheaper. It takes only
 * descriptors that are to spare: perf events and modules have the first claim. */
#ifndef DPROF_TARGET_TASK_FILES_H
#define DPROF_TARGET_TASK_FILES_H

#include "target/target.h"

struct task_files {
    struct target *target;
    size_t max_count;
    size_t crowded_fd; /* being given one this high means that the rest are needed */
};

struct task_files task_files_plan(struct target *target);
/* Sets that one of the thread's `fds`, if it can. It is closed with the thread. */
void task_files_open(const struct task_files *files, struct thread *thread, enum task_file file);

#endif
