/* Recognises the descendants of a launched command whose parents have ended unseen, as those of a
 * daemon do. Nothing in /proc leads from an orphan to its ancestors, and adopting it would change
 * its parent. So the command gets a mark that is inherited: a huge soft limit on file locks, which
 * Linux hasn't enforced since 2.4. */
#ifndef DPROF_SAMPLER_LINEAGE_H
#define DPROF_SAMPLER_LINEAGE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Returns the mark, or 0 if the process has a real limit, which it keeps. */
uint64_t lineage_mark(pid_t pid);
bool lineage_has_mark(pid_t pid, uint64_t mark);

#endif
