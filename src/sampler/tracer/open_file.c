#include "sampler/tracer/open_file.h"

#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    PATH_BYTES = 64,
    PROTOCOL_BYTES = 32,
    /* Columns of /proc/net/unix, from 0. */
    UNIX_TYPE = 4,
    UNIX_INODE = 6,
};

static const char *path_of(const struct open_file *file, const char *folder, char path[PATH_BYTES])
{
    snprintf(path, PATH_BYTES, "/proc/%d/%s/%d", file->tid, folder, file->fd);
    return path;
}

struct open_file open_file_find(pid_t tid, uint64_t argument)
{
    struct open_file file = {.tid = tid, .fd = (int)argument};
    char path[PATH_BYTES];

    /* A network file system isn't asked, since its server may not answer. */
    if (fstatat(AT_FDCWD, path_of(&file, "fd", path), &file.status, AT_STATX_DONT_SYNC) != 0)
        file.status = (struct stat){0};
    return file;
}

bool open_file_blocks(const struct open_file *file)
{
    char path[PATH_BYTES];
    char text[128];
    const char *line = io_read_text(path_of(file, "fdinfo", path), text, sizeof text) > 0
                           ? strstr(text, "flags:")
                           : NULL;

    return line && !(strtoul(line + strlen("flags:"), NULL, 8) & O_NONBLOCK);
}

/* They are /dev/zero, /dev/full, /dev/random, /dev/urandom and /dev/hwrng. */
bool open_file_is_endless(const struct open_file *file)
{
    const dev_t devices[] = {makedev(MEM_MAJOR, 5), makedev(MEM_MAJOR, 7), makedev(MEM_MAJOR, 8),
                             makedev(MEM_MAJOR, 9), makedev(MISC_MAJOR, 183)};

    for (size_t i = 0; S_ISCHR(file->status.st_mode) && i < ARRAY_COUNT(devices); i++)
        if (file->status.st_rdev == devices[i])
            return true;
    return false;
}

static const char *protocol_of(const struct open_file *file, char name[PROTOCOL_BYTES])
{
    char path[PATH_BYTES];

    memset(name, 0, PROTOCOL_BYTES);
    if (S_ISSOCK(file->status.st_mode))
        getxattr(path_of(file, "fd", path), "system.sockprotoname", name, PROTOCOL_BYTES - 1);
    return name;
}

bool open_file_is_unix_socket(const struct open_file *file)
{
    char name[PROTOCOL_BYTES];

    return text_starts_with(protocol_of(file, name), "UNIX");
}

static const char *column_of(const char *line, unsigned index)
{
    for (; index; index--) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return line;
}

static bool is_listed_as_stream(const struct open_file *file)
{
    char *path = memory_format("/proc/%d/net/unix", file->tid);
    FILE *table = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool is_stream = false;

    while (table && !is_stream && getline(&line, &capacity, table) > 0)
        is_stream = strtoull(column_of(line, UNIX_INODE), NULL, 10) == file->status.st_ino &&
                    strtoul(column_of(line, UNIX_TYPE), NULL, 16) == SOCK_STREAM;
    if (table)
        fclose(table);
    free(line);
    free(path);
    return is_stream;
}

/* Before Linux 5.15, every type of Unix socket has the same name. */
bool open_file_is_stream(const struct open_file *file)
{
    char name[PROTOCOL_BYTES];

    protocol_of(file, name);
    return strstr(name, "TCP") || !strcmp(name, "UNIX-STREAM") ||
           (!strcmp(name, "UNIX") && is_listed_as_stream(file));
}

/* A thread may have other descriptors than its process. */
int open_file_borrow(const struct open_file *file, pid_t pid)
{
    int process_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    int fd = process_fd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process_fd, file->fd, 0);
    struct stat status;

    io_close(&process_fd);
    if (fd >= 0 && (fstat(fd, &status) != 0 || status.st_dev != file->status.st_dev ||
                    status.st_ino != file->status.st_ino))
        io_close(&fd);
    return fd;
}
