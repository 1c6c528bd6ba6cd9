#include "procfs/root.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/io.h"
#include "procfs/files.h"

/* `task` is a folder's name in /proc. */
static bool open_root(const char *task, struct process_root *root)
{
    struct stat status;

    *root = (struct process_root){
        .fd = open(PROCFS_PATH("%s/root", task), O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (root->fd < 0 || fstat(root->fd, &status) != 0) {
        io_close(&root->fd);
        return false;
    }
    root->device = status.st_dev;
    root->inode = status.st_ino;
    if (stat(PROCFS_PATH("%s/ns/mnt", task), &status) == 0)
        root->mount_namespace = status.st_ino;
    return true;
}

static bool is_same(const struct process_root *left, const struct process_root *right)
{
    return left->device == right->device && left->inode == right->inode &&
           left->mount_namespace == right->mount_namespace;
}

bool process_root_open(pid_t tid, struct process_root *root)
{
    char task[sizeof "-2147483648"];
    struct process_root own;
    bool knows_own = open_root("self", &own);

    io_close(&own.fd);
    snprintf(task, sizeof task, "%d", tid);
    if (!open_root(task, root))
        return false;
    if (knows_own && is_same(root, &own))
        io_close(&root->fd);
    return true;
}

/* A new namespace can get the number of one that has ended. Its mounts are new all the same. */
static bool is_same_mount(int left_fd, int right_fd)
{
    struct statx left;
    struct statx right;

    return statx(left_fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &left) != 0 ||
           statx(right_fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &right) != 0 ||
           !(left.stx_mask & STATX_MNT_ID) || left.stx_mnt_id == right.stx_mnt_id;
}

int process_root_share(process_root_vec *roots, pid_t tid)
{
    struct process_root root;

    if (!process_root_open(tid, &root) || root.fd < 0)
        return -1;
    for (size_t i = 0; i < roots->count; i++) {
        if (is_same(&roots->items[i], &root) && is_same_mount(roots->items[i].fd, root.fd)) {
            io_close(&root.fd);
            return roots->items[i].fd;
        }
    }
    vec_push(roots, root);
    return root.fd;
}

const char *process_root_strip(pid_t tid, const char *path)
{
    char root[PATH_MAX];
    ssize_t length = readlink(PROCFS_PATH("%d/root", tid), root, sizeof root);

    return length > 1 && !strncmp(path, root, (size_t)length) && path[length] == '/' ? path + length
                                                                                     : NULL;
}

bool process_root_is_link(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    struct stat status;
    int fd = root_fd < 0 ? open(path, (int)how.flags)
                         : (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    bool is_link = fd >= 0 && fstat(fd, &status) == 0 && S_ISLNK(status.st_mode);

    io_close(&fd);
    return is_link;
}
