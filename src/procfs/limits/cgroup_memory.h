/* What the memory controller says of a control group, in either version. */
#ifndef DPROF_PROCFS_LIMITS_CGROUP_MEMORY_H
#define DPROF_PROCFS_LIMITS_CGROUP_MEMORY_H

#include <stdint.h>

#include "procfs/limits/cgroup.h"

struct memory_limit {
    uint64_t limit_bytes;   /* 0 if there is none */
    uint64_t charged_bytes; /* without what the kernel can reclaim */
    size_t path_length;     /* of the part of the folder's path that is the group with the limit */
};

static inline uint64_t memory_limit_room(struct memory_limit limit)
{
    if (!limit.limit_bytes)
        return UINT64_MAX;
    return limit.limit_bytes > limit.charged_bytes ? limit.limit_bytes - limit.charged_bytes : 0;
}

/* Finds a line "KEY NUMBER", as in memory.stat and /proc/vmstat. */
bool cgroup_parse_counter(const char *text, const char *key, uint64_t *value);
/* Takes the text of memory.stat. */
uint64_t cgroup_parse_reclaimable(const char *text, bool is_v1);

/* Of the group and its ancestors, the limit with the least room left. One that the machine's
 * memory can't reach doesn't count. Fails if the group is gone. */
bool cgroup_read_limit(const struct cgroup_folder *folder, uint64_t machine_bytes,
                       struct memory_limit *limit);
/* How often the usage has come up against that limit. */
bool cgroup_read_limit_hits(const struct cgroup_folder *folder, struct memory_limit limit,
                            uint64_t *count);

/* How many of the group's processes the OOM killer has killed, for any limit or the machine's:
 * a descriptor, or -1, and a reading through it, which fails once the group is deleted. */
int cgroup_open_kills(const struct cgroup_folder *folder);
bool cgroup_reread_kills(int fd, uint64_t *count);
/* The same for all groups together. */
bool cgroup_read_all_kills(uint64_t *count);

#endif
