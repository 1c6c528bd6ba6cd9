/* The hooks for calls that open and close descriptors by number. */
#include <fcntl.h>
#include <linux/openat2.h>
#include <pty.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>
#include <utmp.h>

#include "hooks/bind/next.h"
#include "hooks/io/descriptors.h"

#define BY_PATH(at) naming_by_path(opened, (at), path)
#define AS_COPY naming_as_copy(opened, fd)
#define BY_ASKING naming_by_asking(opened)

#define OPENING_HOOK(name, parameters, arguments, naming)                                          \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        return DESCRIPTORS_OPENED(NEXT(name) arguments, naming);                                   \
    }

#define PATH_HOOK(name, parameters, arguments, at)                                                 \
    OPENING_HOOK(name, parameters, arguments, BY_PATH(at))

/* The mode is there only if the flags ask for it. */
#define OPEN_HOOK(name, parameters, arguments, at)                                                 \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, flags);                                                                     \
                                                                                                   \
        bool has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;                     \
        mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;                                         \
                                                                                                   \
        va_end(rest);                                                                              \
        return DESCRIPTORS_OPENED(NEXT(name) arguments,                                            \
                                  (flags & O_TMPFILE) == O_TMPFILE ? BY_ASKING : BY_PATH(at));     \
    }

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the fortified names */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int at, const char *path, int flags);
int __openat64_2(int at, const char *path, int flags);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define PATH_HOOKS(suffix)                                                                         \
    OPEN_HOOK(open##suffix, (const char *path, int flags, ...), (path, flags, mode), AT_FDCWD)     \
    OPEN_HOOK(openat##suffix, (int at, const char *path, int flags, ...), (at, path, flags, mode), \
              at)                                                                                  \
    PATH_HOOK(__open##suffix##_2, (const char *path, int flags), (path, flags), AT_FDCWD)          \
    PATH_HOOK(__openat##suffix##_2, (int at, const char *path, int flags), (at, path, flags), at)  \
    PATH_HOOK(creat##suffix, (const char *path, mode_t mode), (path, mode), AT_FDCWD)              \
    PATH_HOOK(mkstemp##suffix, (char *path), (path), AT_FDCWD)                                     \
    PATH_HOOK(mkostemp##suffix, (char *path, int flags), (path, flags), AT_FDCWD)                  \
    PATH_HOOK(mkstemps##suffix, (char *path, int length), (path, length), AT_FDCWD)                \
    PATH_HOOK(mkostemps##suffix, (char *path, int length, int flags), (path, length, flags),       \
              AT_FDCWD)

PATH_HOOKS()
PATH_HOOKS(64)
OPENING_HOOK(shm_open, (const char *name, int flags, mode_t mode), (name, flags, mode), BY_ASKING)
OPENING_HOOK(memfd_create, (const char *name, unsigned flags), (name, flags), BY_ASKING)
OPENING_HOOK(posix_openpt, (int flags), (flags), BY_ASKING)
OPENING_HOOK(dup, (int fd), (fd), AS_COPY)
OPENING_HOOK(dup3, (int fd, int new_fd, int flags), (fd, new_fd, flags), AS_COPY)
OPENING_HOOK(socket, (int domain, int type, int protocol), (domain, type, protocol),
             naming_as_socket(opened, domain, type))
OPENING_HOOK(eventfd, (unsigned count, int flags), (count, flags), BY_ASKING)
OPENING_HOOK(epoll_create, (int size), (size), BY_ASKING)
OPENING_HOOK(epoll_create1, (int flags), (flags), BY_ASKING)
OPENING_HOOK(timerfd_create, (clockid_t clock, int flags), (clock, flags), BY_ASKING)
OPENING_HOOK(inotify_init, (void), (), BY_ASKING)
OPENING_HOOK(inotify_init1, (int flags), (flags), BY_ASKING)

/* Its path may start from another root, so only the kernel knows what was opened. */
int openat2(int at, const char *path, const struct open_how *how, size_t size_bytes);
HOOK __typeof__(openat2) openat2_hook;
HOOK_VERSION(openat2_hook, "openat2@GLIBC_2.43");

int openat2_hook(int at, const char *path, const struct open_how *how, size_t size_bytes)
{
    __typeof__(openat2) *next = NEXT(openat2);

    if (!next)
        return (int)syscall(SYS_openat2, at, path, how, size_bytes);
    return DESCRIPTORS_OPENED(next(at, path, how, size_bytes), BY_ASKING);
}

HOOK int dup2(int fd, int new_fd)
{
    int result = NEXT(dup2)(fd, new_fd);

    return fd == new_fd ? result : DESCRIPTORS_OPENED(result, AS_COPY);
}

HOOK int signalfd(int fd, const sigset_t *signals, int flags)
{
    int result = NEXT(signalfd)(fd, signals, flags);

    return fd >= 0 ? result : DESCRIPTORS_OPENED(result, BY_ASKING);
}

#define CONTROL_HOOK(name)                                                                         \
    HOOK int name(int fd, int command, ...)                                                        \
    {                                                                                              \
        va_list rest;                                                                              \
                                                                                                   \
        va_start(rest, command);                                                                   \
                                                                                                   \
        void *argument = va_arg(rest, void *);                                                     \
                                                                                                   \
        va_end(rest);                                                                              \
                                                                                                   \
        int result = NEXT(name)(fd, command, argument);                                            \
                                                                                                   \
        return command == F_DUPFD || command == F_DUPFD_CLOEXEC                                    \
                   ? DESCRIPTORS_OPENED(result, AS_COPY)                                           \
                   : result;                                                                       \
    }

CONTROL_HOOK(fcntl)
CONTROL_HOOK(fcntl64)

#define PAIR_HOOK(name, parameters, arguments, first, second)                                      \
    HOOK_ON_SUCCESS(                                                                               \
        name, parameters, arguments,                                                               \
        ((void)DESCRIPTORS_OPENED(first, BY_ASKING), (void)DESCRIPTORS_OPENED(second, BY_ASKING)))

PAIR_HOOK(pipe, (int fds[2]), (fds), fds[0], fds[1])
PAIR_HOOK(pipe2, (int fds[2], int flags), (fds, flags), fds[0], fds[1])
PAIR_HOOK(socketpair, (int domain, int type, int protocol, int fds[2]),
          (domain, type, protocol, fds), fds[0], fds[1])
PAIR_HOOK(openpty,
          (int *near, int *far, char *name, const struct termios *modes,
           const struct winsize *size),
          (near, far, name, modes, size), *near, *far)

HOOK_ON_SUCCESS(chdir, (const char *path), (path),
                descriptors_want_names() ? naming_of_new_folder(path) : (void)0)
HOOK_ON_SUCCESS(fchdir, (int fd), (fd),
                descriptors_want_names() ? naming_as_copy(AT_FDCWD, fd) : (void)0)

/* For calls that replace the standard streams out of sight, one of which changes the folder. */
static void note_new_streams(void)
{
    if (!process_wants(COLLECTED_IO))
        return;
    naming_forget(STDIN_FILENO, STDERR_FILENO);
    naming_by_asking(AT_FDCWD);
}

HOOK_ON_SUCCESS(daemon, (int keeps_folder, int keeps_streams), (keeps_folder, keeps_streams),
                note_new_streams())
HOOK_ON_SUCCESS(login_tty, (int fd), (fd), note_new_streams())
HOOK_ON_SUCCESS(forkpty,
                (int *near, char *name, const struct termios *modes, const struct winsize *size),
                (near, name, modes, size), note_new_streams())

/* Linux closes the descriptor whatever the result. */
HOOK int close(int fd)
{
    descriptors_note_close(0, fd, fd);
    return NEXT(close)(fd);
}

HOOK void closefrom(int first)
{
    descriptors_note_close(0, first < 0 ? 0 : first, INT32_MAX);
    NEXT(closefrom)(first);
}

HOOK int close_range(unsigned first, unsigned last, int flags)
{
    uint64_t timestamp = thread_timestamp_before();
    int result = NEXT(close_range)(first, last, flags);

    if (result == 0 && !((unsigned)flags & CLOSE_RANGE_CLOEXEC))
        descriptors_note_close(timestamp, first, last);
    return result;
}
