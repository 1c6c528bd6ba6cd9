/* The TCP sockets that listen in a target's network namespace. A zeroed one knows none. */
#ifndef DPROF_PROCFS_LISTENERS_H
#define DPROF_PROCFS_LISTENERS_H

#include <sys/types.h>

#include "base/map.h"

struct listeners {
    struct map names; /* by their hashes */
    ino_t namespace_inode;
    uint64_t read_ns;
};

/* Takes a connection's own end, such as "tcp 10.0.0.1:80", and returns the listener that it belongs
 * to in the same form, or NULL. The caller frees that. For a process that has ended, it goes by the
 * last namespace that it has read, or else by dprof's own. */
char *listeners_find(struct listeners *listeners, pid_t pid, const char *local_name);
void listeners_free(struct listeners *listeners);

#endif
