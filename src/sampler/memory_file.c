#include "sampler/memory_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/text.h"

int memory_file_open(const char *link)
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
    return memory_file_open(link);
}
