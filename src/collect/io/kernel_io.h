/* The bytes that the kernel counts for the target, beyond those that the hooks have seen. Both
 * arrays are by enum io_operation. */
#ifndef DPROF_COLLECT_IO_KERNEL_IO_H
#define DPROF_COLLECT_IO_KERNEL_IO_H

#include "target/target.h"

struct kernel_io {
    int fd; /* the counts of process `pid`, which can't be opened once it has exited */
    pid_t pid;
    size_t ticks_to_skip;
    uint64_t counted[2]; /* at the last reading */
    uint64_t seen[2];    /* the caller adds to these */
    uint64_t reported[2];
};

void kernel_io_open(struct kernel_io *io, pid_t pid);
void kernel_io_close(struct kernel_io *io);
/* Reads less often the more processes there are, unless it is the last time. */
void kernel_io_read(struct kernel_io *io, const struct target *target, bool is_final);
/* What is new. Every call that had returned by the reading must be in `seen`. */
uint64_t kernel_io_take_unseen(struct kernel_io *io, unsigned operation);

#endif
