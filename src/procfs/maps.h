/* A process's mappings, from /proc. */
#ifndef DPROF_PROCFS_MAPS_H
#define DPROF_PROCFS_MAPS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct maps_line {
    uint64_t start;
    uint64_t end;
    uint64_t file_offset;
    dev_t device;
    ino_t inode;
    bool is_readable;
    bool is_writable;
    bool is_executable;
    bool is_shared;
    const char *path;   /* "" for anonymous memory */
    uint64_t mapped_ns; /* on the monotonic clock; 0 if unknown, as it is in /proc */
};

/* Changes the line, and points into it. */
bool procfs_parse_maps_line(char *line, struct maps_line *parsed);
/* Goes through a thread, because a process whose first thread has exited shows no maps. Returns
 * false if there was no line. */
bool procfs_read_maps(pid_t tid, void (*visit)(void *context, const struct maps_line *line),
                      void *context);
bool procfs_is_first_mapping_locked(pid_t tid);

#endif
