/* What a target's descriptors refer to: a path, a pipe, or a socket by its addresses. They are read
 * from /proc, and never opened or copied. A zeroed structure is ready; one thread uses it. */
#ifndef DPROF_PROCFS_DESCRIPTOR_NAMES_H
#define DPROF_PROCFS_DESCRIPTOR_NAMES_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/map.h"
#include "base/string_pool.h"

struct descriptor_names {
    struct map sockets; /* from an inode to a name's id */
    struct string_pool names;
    uint64_t next_read_ns; /* reading a table of sockets before then would cost too much */
};

struct descriptor {
    char name[PATH_MAX];
    bool is_event;       /* a timer, a signal or a counter, and no data */
    bool is_listening;   /* a socket that waits for connections */
    bool is_provisional; /* a socket whose addresses may be known later */
};

bool descriptor_names_find(struct descriptor_names *names, pid_t tid, int fd,
                           struct descriptor *descriptor);
void descriptor_names_free(struct descriptor_names *names);

#endif
