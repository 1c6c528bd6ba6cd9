/* The root folder of a target, which in a container or after chroot isn't dprof's. One thread uses
 * these functions, but any may use a descriptor. A zeroed list is empty. */
#ifndef DPROF_PROCFS_ROOT_H
#define DPROF_PROCFS_ROOT_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/vec.h"

struct process_root {
    int fd; /* opened with O_PATH; -1 if the root is dprof's own */
    dev_t device;
    ino_t inode;
    ino_t mount_namespace;
};

typedef VEC(struct process_root) process_root_vec;

/* The caller closes the descriptor. Fails if the thread is gone or hidden. */
bool process_root_open(pid_t tid, struct process_root *root);
/* Returns the list's descriptor for the thread's root, or -1 if that is dprof's or unknown. */
int process_root_share(process_root_vec *roots, pid_t tid);

/* /proc shows the paths of a process under chroot from outside its root. Returns the rest of such
 * a path, from that root on, or NULL. */
const char *process_root_strip(pid_t tid, const char *path);
/* Whether the path's last part is a link, under that root or, with -1, dprof's. Under a root it is
 * false before Linux 5.6, where io_open_regular_in follows no link anyway. */
bool process_root_is_link(int root_fd, const char *path);

#endif
