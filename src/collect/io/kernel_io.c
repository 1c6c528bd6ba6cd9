#include "collect/io/kernel_io.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/io.h"

enum {
    PROCESSES_PER_TICK = 4,
};

static int open_counts(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/io", pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

void kernel_io_open(struct kernel_io *io, pid_t pid)
{
    *io = (struct kernel_io){.fd = open_counts(pid), .pid = pid};
}

void kernel_io_close(struct kernel_io *io)
{
    io_close(&io->fd);
}

/* The first two lines are "rchar: N" and "wchar: N". */
static void add_counts(int fd, uint64_t counts[2])
{
    char text[128] = "";
    char *next = fd >= 0 && pread(fd, text, sizeof text - 1, 0) > 0 ? text : NULL;

    for (size_t i = 0; next && i < 2; i++) {
        next = strchr(next, ':');
        counts[i] += next ? strtoull(next + 1, &next, 10) : 0;
    }
}

/* A parent's counts include those of the children that it has reaped. */
static void read_all(const struct kernel_io *io, const struct target *target, uint64_t counts[2])
{
    add_counts(io->fd, counts);
    for (size_t i = 0; i < target->processes.count; i++) {
        int fd = target->processes.items[i]->pid == io->pid
                     ? -1
                     : open_counts(target->processes.items[i]->pid);

        add_counts(fd, counts);
        io_close(&fd);
    }
}

/* A child that is reaped during one pass may count twice there, so the lower of two is taken. */
void kernel_io_read(struct kernel_io *io, const struct target *target, bool is_final)
{
    uint64_t counts[2][2] = {0};
    size_t pass_count = target->processes.count > 1 ? 2 : 1;

    if (io->ticks_to_skip && !is_final) {
        io->ticks_to_skip--;
        return;
    }
    io->ticks_to_skip = target->processes.count / PROCESSES_PER_TICK;
    for (size_t pass = 0; pass < pass_count; pass++)
        read_all(io, target, counts[pass]);
    for (size_t i = 0; i < 2; i++)
        io->counted[i] = MIN(counts[0][i], counts[pass_count - 1][i]);
}

uint64_t kernel_io_take_unseen(struct kernel_io *io, unsigned operation)
{
    uint64_t known = io->seen[operation] + io->reported[operation];
    uint64_t unseen = io->counted[operation] - MIN(known, io->counted[operation]);

    io->reported[operation] += unseen;
    return unseen;
}
