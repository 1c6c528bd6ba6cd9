#include "loading/memfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "procfs/files.h"
#include "procfs/maps.h"

static int open_link(const char *link)
{
    int handle = open(link, O_PATH | O_CLOEXEC);
    struct stat status;
    const char *path = PROCFS_PATH("self/fd/%d", handle);
    char name[16] = "";
    int fd = handle >= 0 && fstat(handle, &status) == 0 && S_ISREG(status.st_mode) &&
                     !status.st_nlink && (status.st_mode & S_IWOTH) &&
                     readlink(path, name, sizeof name - 1) > 0 && text_starts_with(name, "/memfd:")
                 ? open(path, O_RDWR | O_CLOEXEC)
                 : -1;

    io_close(&handle);
    return fd;
}

int memfd_open_descriptor(pid_t tid, int64_t fd)
{
    return open_link(PROCFS_PATH("%d/fd/%" PRId64, tid, fd));
}

static void find_end(void *context, const struct maps_line *line)
{
    struct maps_line *wanted = context;

    if (line->start == wanted->start)
        wanted->end = line->end;
}

/* The mapping may grow meanwhile, and its link is named by both its ends. */
int memfd_open_mapping(pid_t tid, uint64_t address)
{
    struct maps_line wanted = {.start = address};
    int fd = -1;

    for (uint64_t tried = 0;
         fd < 0 && procfs_read_maps(tid, find_end, &wanted) && wanted.end > tried;
         tried = wanted.end)
        fd = open_link(PROCFS_PATH("%d/map_files/%" PRIx64 "-%" PRIx64, tid, address, wanted.end));
    return fd;
}
