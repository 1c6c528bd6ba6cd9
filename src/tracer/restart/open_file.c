#include "tracer/restart/open_file.h"

#include <fcntl.h>
#include <linux/major.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include "base/os/io.h"
#include "base/text.h"
#include "procfs/files.h"
#include "procfs/socket_table.h"

enum {
    PROTOCOL_BYTES = 32,
    CGROUPS_BYTES = 4096,
    USB_SERIAL_MAJOR = 188,
};

struct open_file open_file_find(pid_t tid, uint64_t argument)
{
    struct open_file file = {.tid = tid, .fd = (int)argument};

    /* A network file system isn't asked, since its server may not answer. */
    if (fstatat(AT_FDCWD, PROCFS_PATH("%d/fd/%d", tid, file.fd), &file.status,
                AT_STATX_DONT_SYNC) != 0)
        file.status = (struct stat){0};
    return file;
}

bool open_file_blocks(const struct open_file *file)
{
    char text[128];
    const char *line =
        io_read_text(PROCFS_PATH("%d/fdinfo/%d", file->tid, file->fd), text, sizeof text) > 0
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

bool open_file_is_terminal(const struct open_file *file)
{
    unsigned number = major(file->status.st_rdev);

    return S_ISCHR(file->status.st_mode) &&
           (number == TTY_MAJOR || number == USB_ACM_MAJOR || number == USB_SERIAL_MAJOR ||
            file->status.st_rdev == makedev(TTYAUX_MAJOR, 0) ||
            number - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT);
}

static const char *protocol_of(const struct open_file *file, char name[PROTOCOL_BYTES])
{
    memset(name, 0, PROTOCOL_BYTES);
    if (S_ISSOCK(file->status.st_mode))
        getxattr(PROCFS_PATH("%d/fd/%d", file->tid, file->fd), "system.sockprotoname", name,
                 PROTOCOL_BYTES - 1);
    return name;
}

bool open_file_is_unix_socket(const struct open_file *file)
{
    char name[PROTOCOL_BYTES];

    return text_starts_with(protocol_of(file, name), "UNIX");
}

/* Before Linux 5.15, every type of Unix socket has the same name. */
bool open_file_is_stream(const struct open_file *file)
{
    char name[PROTOCOL_BYTES];

    protocol_of(file, name);
    return strstr(name, "TCP") || !strcmp(name, "UNIX-STREAM") ||
           (!strcmp(name, "UNIX") && socket_table_is_unix_stream(file->tid, file->status.st_ino));
}

static const char *find_cgroup(pid_t tid, const char *controller, char text[CGROUPS_BYTES])
{
    io_read_text(PROCFS_PATH("%d/cgroup", tid), text, CGROUPS_BYTES);

    char *line = strstr(text, controller);

    if (line)
        line[strcspn(line, "\n")] = '\0';
    return line ? line : "";
}

/* A socket takes on the class and priority of traffic of whoever gets a duplicate. */
static bool has_same_network_groups(pid_t tid)
{
    static const char *const controllers[] = {"net_cls", "net_prio"};
    char texts[2][CGROUPS_BYTES];

    for (size_t i = 0; i < ARRAY_COUNT(controllers); i++) {
        const char *own = find_cgroup(getpid(), controllers[i], texts[0]);

        if (*own && strcmp(own, find_cgroup(tid, controllers[i], texts[1])) != 0)
            return false;
    }
    return true;
}

/* A thread may have other descriptors than its process. */
int open_file_duplicate(const struct open_file *file, pid_t pid)
{
    if (S_ISSOCK(file->status.st_mode) && !has_same_network_groups(file->tid))
        return -1;

    int process_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    int fd = process_fd < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process_fd, file->fd, 0);
    struct stat status;

    io_close(&process_fd);
    if (fd >= 0 && (fstat(fd, &status) != 0 || status.st_dev != file->status.st_dev ||
                    status.st_ino != file->status.st_ino))
        io_close(&fd);
    return fd;
}

/* A terminal that has a time limit too may give less. */
uint64_t open_file_least_read(const struct open_file *file, pid_t pid)
{
    bool is_socket = S_ISSOCK(file->status.st_mode);
    bool may_have_mark = (is_socket || open_file_is_terminal(file)) && open_file_blocks(file);
    int fd = may_have_mark ? open_file_duplicate(file, pid) : -1;
    struct termios modes;
    int size_bytes = 0;

    if (fd >= 0 && is_socket)
        getsockopt(fd, SOL_SOCKET, SO_RCVLOWAT, &size_bytes, &(socklen_t){sizeof size_bytes});
    else if (fd >= 0 && tcgetattr(fd, &modes) == 0 && !(modes.c_lflag & ICANON) &&
             !modes.c_cc[VTIME])
        size_bytes = modes.c_cc[VMIN];
    io_close(&fd);
    return size_bytes > 1 && (!is_socket || open_file_is_stream(file)) ? (uint64_t)size_bytes : 0;
}
