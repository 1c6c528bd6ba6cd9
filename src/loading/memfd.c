#include "loading/memfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "procfs/maps.h"

static int open_link(const char *link)
{
    int handle = open(link, O_PATH | O_CLOEXEC);
    struct stat status;
    char path[32];
    char name[16] = "";

    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);

    int fd = handle >= 0 && fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
                     !status.st_nlink && (status.st_mode & S_IWOTH) &&
                     readlink(path, name, sizeof name - 1) > 0 && text_starts_with(name, "/memfd:")
                 ? open(path, O_RDWR | O_CLOEXEC)
                 : -1;

    io_close(&handle);
    return fd;
}

int memory_file_open_descriptor(pid_t tid, int64_t fd)
{
    char link[64];

    snprintf(link, sizeof link, "/proc/%d/fd/%" PRId64, tid, fd);
    return open_link(link);
}

static void find_end(void *context, const struct maps_line *line)
{
    struct maps_line *wanted = context;

    if (line->start == wanted->start)
        wanted->end = line->end;
}

/* The mapping may grow meanwhile, and its link is named by both its ends. */
int memory_file_open_mapping(pid_t tid, uint64_t address)
{
    struct maps_line wanted = {.start = address};
    char link[80];
    int fd = -1;

    for (uint64_t tried = 0;
         fd < 0 && procfs_read_maps(tid, find_end, &wanted) && wanted.end > tried;
         tried = wanted.end) {
        snprintf(link, sizeof link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, address,
                 wanted.end);
        fd = open_link(link);
    }
    return fd;
}
