/* The target's processes and their control groups, as they were last seen. A process stays listed
 * until the end of the tick in which it ended. A zeroed list is empty. */
#ifndef DPROF_COLLECT_LIMITS_MEMBERS_H
#define DPROF_COLLECT_LIMITS_MEMBERS_H

#include "procfs/limits/cgroup_memory.h"
#include "target/target.h"

enum {
    MEMBERS_MAX_GROUPS = 8,
};

struct memory_group {
    size_t member_count; /* 0 if this place is free */
    struct cgroup_name name;
    struct cgroup_folder folder;
    struct memory_limit limit;
    /* Only if the list `keeps_evidence`: */
    uint64_t limit_hits; /* when the limit was read */
    int kills_fd;        /* or -1 */
    uint64_t kills;
};

struct member {
    pid_t pid;
    uint64_t known_boot_ns;     /* as in struct process */
    struct memory_group *group; /* or NULL; its parent's until it has been read */
    bool has_ended;
    /* Only if the list `keeps_evidence`: */
    int pidfd; /* or -1 */
    uint64_t resident_bytes;
    bool is_reported;
};

struct members {
    bool keeps_evidence; /* for suspects.h */
    uint64_t machine_bytes;
    VEC(struct member) list; /* the oldest first */
    struct map places;       /* from a pid to 1 + an index */
    struct memory_group groups[MEMBERS_MAX_GROUPS];
    uint64_t change_count; /* the target's, at the last update */
    size_t ended_count;
    size_t pidfd_count;
    size_t turn; /* the index of the member that was read last */
};

void members_free(struct members *members);
/* Adds the target's new processes, and marks those that have ended. It reads no file. */
void members_update(struct members *members, const struct target *target);
void members_drop_ended(struct members *members);
struct member *members_find(const struct members *members, pid_t pid);
/* Reads the groups of the oldest process and of a few others in turn, and then all the limits. */
void members_read(struct members *members);

#endif
