#include "sampler/lineage.h"

#include <sys/resource.h>

#include "sampler/pace.h"
#include "sampler/procfs.h"

#define LOWEST_MARK (UINT64_C(1) << 62)

uint64_t lineage_mark(pid_t pid)
{
    uint64_t random = (uint64_t)pid;
    struct rlimit limit;

    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0 || limit.rlim_cur < LOWEST_MARK)
        return 0;
    limit.rlim_cur = LOWEST_MARK + pace_random(&random, LOWEST_MARK);
    return prlimit(pid, RLIMIT_LOCKS, &limit, NULL) == 0 ? limit.rlim_cur : 0;
}

bool lineage_has_mark(pid_t pid, uint64_t mark)
{
    return mark && procfs_read_limit(pid, "file locks") == mark;
}
