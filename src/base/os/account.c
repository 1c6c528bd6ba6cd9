#include "base/os/account.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/os/io.h"

void account_drop_privileges(struct account *common, struct account other)
{
    if (!common->id)
        *common = other;
    else if (other.id && other.id != common->id)
        *common = ACCOUNT_NOBODY;
}

/* Neither call reports a failure, so each is made twice. */
static bool become(struct account user)
{
    setfsgid(user.group);
    setfsuid(user.id);
    return (gid_t)setfsgid(user.group) == user.group && (uid_t)setfsuid(user.id) == user.id;
}

/* All these calls concern the calling thread alone; libc's setgroups would reach every one. A
 * change of user also makes the process undumpable, which would bar the hooks from the pool. */
int account_open_regular(struct account user, int root_fd, const char *path)
{
    if (!user.id || geteuid() != 0)
        return io_open_regular_in(root_fd, path);

    int count = MAX(getgroups(0, NULL), 0);
    gid_t *groups = memory_zeroed((size_t)count + 1, sizeof *groups);
    int fd = -1;

    count = getgroups(count, groups);

    bool has_no_groups = count == 0 || (count > 0 && syscall(SYS_setgroups, 0, NULL) == 0);

    if (has_no_groups && become(user))
        fd = io_open_regular_in(root_fd, path);
    else
        errno = EACCES;

    int cause = errno;

    become((struct account){0, getegid()});
    if (has_no_groups && count)
        syscall(SYS_setgroups, count, groups);
    prctl(PR_SET_DUMPABLE, 1);
    free(groups);
    errno = cause;
    return fd;
}
