#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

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

int io_open_regular(const char *path)
{
    int handle = open(path, O_PATH | O_CLOEXEC);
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
