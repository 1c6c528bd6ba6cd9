/* Finds the folder of the control group that accounts for a process's memory. The kernel gives both
 * a group's name and a mount's root relative to the reader's cgroup namespace, so they compare. */
#ifndef DPROF_PROCFS_LIMITS_CGROUP_H
#define DPROF_PROCFS_LIMITS_CGROUP_H

#include <stdbool.h>
#include <sys/types.h>

struct cgroup_name {
    char *path; /* within its hierarchy, or NULL; its receiver frees it */
    bool is_v1;
};

struct cgroup_folder {
    char *path;          /* or NULL; its receiver frees it */
    size_t mount_length; /* of the part of the path that is the outermost group in sight */
    bool is_v1;
};

/* Takes the text of /proc/PID/cgroup. */
struct cgroup_name cgroup_parse_name(const char *text);
struct cgroup_name cgroup_read_name(pid_t pid);

/* Where the group is under the mount of a line of mountinfo, which this changes. */
struct cgroup_folder cgroup_parse_mount(char *line, struct cgroup_name name);
/* Of dprof's mounts, it takes the one that shows the most ancestors. */
struct cgroup_folder cgroup_find_folder(struct cgroup_name name);

#endif
