/* Reaches a file of code that has no name any more, through a descriptor that the target still has,
 * or has sent to dprof. Unlike /proc/PID/map_files, that needs no root. */
#ifndef DPROF_TARGET_MODULES_DESCRIPTORS_H
#define DPROF_TARGET_MODULES_DESCRIPTORS_H

#include <stdbool.h>
#include <sys/types.h>

/* Only a file that passes the first test is opened for the second. */
struct descriptor_test {
    bool (*is_likely)(const void *context, const char *link, const char *name);
    bool (*is_wanted)(const void *context, int fd);
    const void *context;
};

/* Both return a descriptor, or -1. */
int module_descriptors_open(pid_t tid, const struct descriptor_test *test);
/* Any file of that build will do, such as the one that a temporary library was copied from. `path`
 * is the library's. Without a build-id, only a deleted file of that name will. */
int module_descriptors_open_build(pid_t tid, const char *path, const char *build_id);

#endif
