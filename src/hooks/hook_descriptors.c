/* The hooks for calls that open and close descriptors by number. */
#include <fcntl.h>
#include <pty.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "hooks/descriptors.h"
#include "hooks/next.h"

#define OPENED(fd) descriptors_note_open(ARCH_OWN_FRAME(), (fd))

#define OPENING_HOOK(name, parameters, arguments)                                                  \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        return OPENED(NEXT(name) arguments);                                                       \
    }

/* The mode is there only if the flags ask for it. */
#define OPEN_HOOK(name, parameters, arguments)                                                     \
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
        return OPENED(NEXT(name) arguments);                                                       \
    }

OPEN_HOOK(open, (const char *path, int flags, ...), (path, flags, mode))
OPEN_HOOK(open64, (const char *path, int flags, ...), (path, flags, mode))
OPEN_HOOK(openat, (int at, const char *path, int flags, ...), (at, path, flags, mode))
OPEN_HOOK(openat64, (int at, const char *path, int flags, ...), (at, path, flags, mode))

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the fortified names */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int at, const char *path, int flags);
int __openat64_2(int at, const char *path, int flags);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

OPENING_HOOK(__open_2, (const char *path, int flags), (path, flags))
OPENING_HOOK(__open64_2, (const char *path, int flags), (path, flags))
OPENING_HOOK(__openat_2, (int at, const char *path, int flags), (at, path, flags))
OPENING_HOOK(__openat64_2, (int at, const char *path, int flags), (at, path, flags))
OPENING_HOOK(creat, (const char *path, mode_t mode), (path, mode))
OPENING_HOOK(creat64, (const char *path, mode_t mode), (path, mode))
OPENING_HOOK(mkstemp, (char *pattern), (pattern))
OPENING_HOOK(mkstemp64, (char *pattern), (pattern))
OPENING_HOOK(mkostemp, (char *pattern, int flags), (pattern, flags))
OPENING_HOOK(mkostemp64, (char *pattern, int flags), (pattern, flags))
OPENING_HOOK(mkstemps, (char *pattern, int length), (pattern, length))
OPENING_HOOK(mkstemps64, (char *pattern, int length), (pattern, length))
OPENING_HOOK(mkostemps, (char *pattern, int length, int flags), (pattern, length, flags))
OPENING_HOOK(mkostemps64, (char *pattern, int length, int flags), (pattern, length, flags))
OPENING_HOOK(shm_open, (const char *name, int flags, mode_t mode), (name, flags, mode))
OPENING_HOOK(memfd_create, (const char *name, unsigned flags), (name, flags))
OPENING_HOOK(posix_openpt, (int flags), (flags))
OPENING_HOOK(dup, (int fd), (fd))
OPENING_HOOK(dup3, (int fd, int new_fd, int flags), (fd, new_fd, flags))
OPENING_HOOK(socket, (int domain, int type, int protocol), (domain, type, protocol))
OPENING_HOOK(accept, (int fd, __SOCKADDR_ARG address, socklen_t *length), (fd, address, length))
OPENING_HOOK(accept4, (int fd, __SOCKADDR_ARG address, socklen_t *length, int flags),
             (fd, address, length, flags))
OPENING_HOOK(eventfd, (unsigned count, int flags), (count, flags))
OPENING_HOOK(epoll_create, (int size), (size))
OPENING_HOOK(epoll_create1, (int flags), (flags))
OPENING_HOOK(timerfd_create, (clockid_t clock, int flags), (clock, flags))
OPENING_HOOK(inotify_init, (void), ())
OPENING_HOOK(inotify_init1, (int flags), (flags))

HOOK int dup2(int fd, int new_fd)
{
    int result = NEXT(dup2)(fd, new_fd);

    return fd == new_fd ? result : OPENED(result);
}

HOOK int signalfd(int fd, const sigset_t *signals, int flags)
{
    int result = NEXT(signalfd)(fd, signals, flags);

    return fd >= 0 ? result : OPENED(result);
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
        return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? OPENED(result) : result;         \
    }

CONTROL_HOOK(fcntl)
CONTROL_HOOK(fcntl64)

#define PAIR_HOOK(name, parameters, arguments, first, second)                                      \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        int result = NEXT(name) arguments;                                                         \
                                                                                                   \
        if (result == 0) {                                                                         \
            OPENED(first);                                                                         \
            OPENED(second);                                                                        \
        }                                                                                          \
        return result;                                                                             \
    }

PAIR_HOOK(pipe, (int fds[2]), (fds), fds[0], fds[1])
PAIR_HOOK(pipe2, (int fds[2], int flags), (fds, flags), fds[0], fds[1])
PAIR_HOOK(socketpair, (int domain, int type, int protocol, int fds[2]),
          (domain, type, protocol, fds), fds[0], fds[1])
PAIR_HOOK(openpty,
          (int *near, int *far, char *name, const struct termios *modes,
           const struct winsize *size),
          (near, far, name, modes, size), *near, *far)

HOOK ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    ssize_t result = NEXT(recvmsg)(fd, message, flags);

    for (struct cmsghdr *part = result < 0 || !message->msg_control ? NULL : CMSG_FIRSTHDR(message);
         part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof fd) <= part->cmsg_len; at += sizeof fd) {
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            OPENED(fd);
        }
    }
    return result;
}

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
    uint64_t stamp = thread_stamp_before();
    int result = NEXT(close_range)(first, last, flags);

    if (result == 0 && !((unsigned)flags & CLOSE_RANGE_CLOEXEC))
        descriptors_note_close(stamp, first, last);
    return result;
}
