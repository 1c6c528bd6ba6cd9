/* Without the kernel's log, nothing names the OOM killer's victim. This finds the processes that
 * probably were: they died as a counter of kills rose, and SIGKILL is the known or likely cause. */
#ifndef DPROF_COLLECT_LIMITS_SUSPECTS_H
#define DPROF_COLLECT_LIMITS_SUSPECTS_H

#include "collect/limits/members.h"
#include "procfs/limits/oom_log.h"

typedef VEC(struct oom_kill) oom_kill_vec;

/* A zeroed one is ready. */
struct suspects {
    bool has_machine_kills;
    uint64_t machine_kills;
};

/* Adds the kills since the previous tick. */
void suspects_find(struct suspects *suspects, struct members *members, oom_kill_vec *kills);
/* To be called after `members_read`. The machine's counter serves where a group has none, or is
 * deleted as its process ends. It is slow, so it is followed only while a process is large. */
void suspects_follow_machine(struct suspects *suspects, struct members *members,
                             oom_kill_vec *kills);

#endif
