#include "base/os/io.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"

bool io_write_all(int fd, const void *bytes, size_t size_bytes)
{
    const char *next = bytes;

    while (size_bytes) {
        ssize_t written = write(fd, next, size_bytes);

        if (written >= 0) {
            next += written;
            size_bytes -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

bool io_write_at(int fd, const void *bytes, size_t size_bytes, uint64_t offset)
{
    return pwrite(fd, bytes, size_bytes, (off_t)offset) == (ssize_t)size_bytes;
}

bool io_read_at(int fd, void *bytes, size_t size_bytes, uint64_t offset)
{
    for (size_t done = 0; done < size_bytes;) {
        ssize_t got = pread(fd, (char *)bytes + done, size_bytes - done, (off_t)(offset + done));

        if (got > 0)
            done += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return false;
    }
    return true;
}

ssize_t io_read_text(const char *path, char *text, size_t size_bytes)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size_bytes - 1);

    text[length < 0 ? 0 : length] = '\0';
    io_close(&fd);
    return length;
}

/* Takes an O_PATH descriptor. */
static int reopen_regular(int handle)
{
    struct stat status;
    char link[40];
    int fd = -1;

    if (handle < 0)
        return -1;
    snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    errno = EINVAL;
    if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode))
        fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    io_close(&handle);
    return fd;
}

int io_open_regular(const char *path)
{
    return reopen_regular(open(path, O_PATH | O_CLOEXEC));
}

/* Without openat2, which came with Linux 5.6, no link is followed and no step goes up. */
static int open_without_links(int root_fd, const char *path)
{
    AUTO_FREE char *copy = memory_copy_text(path);
    int handle = fcntl(root_fd, F_DUPFD_CLOEXEC, 0);

    for (char *rest = copy, *name; handle >= 0 && (name = strsep(&rest, "/"));) {
        int folder = handle;

        if (!*name)
            continue;
        errno = EXDEV;
        handle = strcmp(name, "..") ? openat(folder, name, O_PATH | O_CLOEXEC | O_NOFOLLOW) : -1;
        io_close(&folder);
    }
    return handle;
}

int io_open_regular_in(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};

    if (root_fd < 0)
        return io_open_regular(path);

    int handle = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);

    if (handle < 0 && (errno == ENOSYS || errno == EPERM))
        handle = open_without_links(root_fd, path);
    return reopen_regular(handle);
}

void io_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int io_event_create(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void io_event_raise(int fd)
{
    eventfd_write(fd, 1);
}

void io_event_clear(int fd)
{
    eventfd_t count;

    eventfd_read(fd, &count);
}
