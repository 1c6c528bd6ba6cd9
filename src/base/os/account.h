/* Whose rights apply to a path that a target has chosen. Where dprof is root, it must not open for
 * a target what that couldn't open itself. Zeroed, it stands for dprof's own. */
#ifndef DPROF_BASE_OS_ACCOUNT_H
#define DPROF_BASE_OS_ACCOUNT_H

#include <sys/types.h>

struct account {
    uid_t id;
    gid_t group;
};

#define ACCOUNT_NOBODY ((struct account){65534, 65534})

/* Makes `common` a user that has no more rights than either: one of them, or else nobody. */
void account_drop_privileges(struct account *common, struct account other);
/* As io_open_regular_in. The user has no other group than its own here. */
int account_open_regular(struct account user, int root_fd, const char *path);

#endif
