#include "target/modules/offered_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    MAX_FILES = 64,
};

#define TIMEOUT_NS (2 * NS_PER_S)

static void drop(struct offered_files *offered, size_t index)
{
    struct offered_file *file = &offered->files.items[index];

    close(file->fd);
    memmove(file, file + 1, (--offered->files.count - index) * sizeof *file);
}

/* dprof opens it again with its own rights, so the sender must have been able to read it. */
void offered_files_add(struct offered_files *offered, int fd)
{
    struct stat status;

    if ((fcntl(fd, F_GETFL) & (O_ACCMODE | O_PATH)) != O_RDONLY || fstat(fd, &status) != 0 ||
        !S_ISREG(status.st_mode)) {
        close(fd);
        return;
    }
    if (offered->files.count == MAX_FILES)
        drop(offered, 0);
    vec_push(&offered->files, (struct offered_file){fd, clock_now_ns() + TIMEOUT_NS});
}

void offered_files_expire(struct offered_files *offered)
{
    for (size_t i = offered->files.count; i--;) {
        struct offered_file *file = &offered->files.items[i];
        struct stat status;

        if (!file->check_ns || clock_now_ns() < file->check_ns)
            continue;
        file->check_ns = 0;
        if (fstat(file->fd, &status) != 0 || status.st_nlink)
            drop(offered, i);
    }
}

void offered_files_free(struct offered_files *offered)
{
    while (offered->files.count)
        drop(offered, offered->files.count - 1);
    vec_free(&offered->files);
}
