/* The hooks for reading, writing, copying and syncing. */
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include "hooks/bind/next.h"
#include "hooks/io/io_record.h"

#define READ (HOOK_IO_READ | HOOK_IO_IS_ACCOUNTED)
#define WRITE (HOOK_IO_WRITE | HOOK_IO_IS_ACCOUNTED)

#define TRANSFER_HOOK(name, operation, parameters, arguments)                                      \
    IO_RECORD_HOOK(ssize_t, name, operation, result, parameters, arguments)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the fortified names */
ssize_t __read_chk(int fd, void *bytes, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *bytes, size_t size, off_t at, size_t room);
ssize_t __pread64_chk(int fd, void *bytes, size_t size, off64_t at, size_t room);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

TRANSFER_HOOK(read, READ, (int fd, void *bytes, size_t size), (fd, bytes, size))
TRANSFER_HOOK(__read_chk, READ, (int fd, void *bytes, size_t size, size_t room),
              (fd, bytes, size, room))
TRANSFER_HOOK(write, WRITE, (int fd, const void *bytes, size_t size), (fd, bytes, size))
TRANSFER_HOOK(readv, READ, (int fd, const struct iovec *parts, int count), (fd, parts, count))
TRANSFER_HOOK(writev, WRITE, (int fd, const struct iovec *parts, int count), (fd, parts, count))

#define POSITIONED_HOOKS(suffix, offset)                                                           \
    TRANSFER_HOOK(pread##suffix, READ, (int fd, void *bytes, size_t size, offset at),              \
                  (fd, bytes, size, at))                                                           \
    TRANSFER_HOOK(__pread##suffix##_chk, READ,                                                     \
                  (int fd, void *bytes, size_t size, offset at, size_t room),                      \
                  (fd, bytes, size, at, room))                                                     \
    TRANSFER_HOOK(pwrite##suffix, WRITE, (int fd, const void *bytes, size_t size, offset at),      \
                  (fd, bytes, size, at))                                                           \
    TRANSFER_HOOK(preadv##suffix, READ, (int fd, const struct iovec *parts, int count, offset at), \
                  (fd, parts, count, at))                                                          \
    TRANSFER_HOOK(pwritev##suffix, WRITE,                                                          \
                  (int fd, const struct iovec *parts, int count, offset at),                       \
                  (fd, parts, count, at))

POSITIONED_HOOKS(, off_t)
POSITIONED_HOOKS(64, off64_t)

#define FLAGGED_HOOK(name, operation, offset)                                                      \
    TRANSFER_HOOK(name, operation,                                                                 \
                  (int fd, const struct iovec *parts, int count, offset at, int flags),            \
                  (fd, parts, count, at, flags))

FLAGGED_HOOK(preadv2, READ, off_t)
FLAGGED_HOOK(preadv64v2, READ, off64_t)
FLAGGED_HOOK(pwritev2, WRITE, off_t)
FLAGGED_HOOK(pwritev64v2, WRITE, off64_t)

/* It is a read of one descriptor and a write of the other, which has the time and any error. */
#define COPY_HOOK(name, accounting, parameters, arguments)                                         \
    HOOK ssize_t name parameters                                                                   \
    {                                                                                              \
        uint64_t start = io_record_begin();                                                        \
        ssize_t result = NEXT(name) arguments;                                                     \
                                                                                                   \
        if (start) {                                                                               \
            io_record_end(ARCH_OWN_FRAME(), start, from,                                           \
                          HOOK_IO_READ | HOOK_IO_IS_UNTIMED | (accounting),                        \
                          result < 0 ? 0 : result);                                                \
            io_record_end(ARCH_OWN_FRAME(), start, to, HOOK_IO_WRITE | (accounting),               \
                          result < 0 ? -errno : result);                                           \
        }                                                                                          \
        return result;                                                                             \
    }

COPY_HOOK(sendfile, HOOK_IO_IS_ACCOUNTED, (int to, int from, off_t *at, size_t size),
          (to, from, at, size))
COPY_HOOK(sendfile64, HOOK_IO_IS_ACCOUNTED, (int to, int from, off64_t *at, size_t size),
          (to, from, at, size))
COPY_HOOK(copy_file_range, HOOK_IO_IS_ACCOUNTED,
          (int from, off64_t *from_at, int to, off64_t *to_at, size_t size, unsigned flags),
          (from, from_at, to, to_at, size, flags))
COPY_HOOK(splice, 0,
          (int from, off64_t *from_at, int to, off64_t *to_at, size_t size, unsigned flags),
          (from, from_at, to, to_at, size, flags))
COPY_HOOK(tee, 0, (int from, int to, size_t size, unsigned flags), (from, to, size, flags))

IO_RECORD_HOOK(int, fsync, HOOK_IO_SYNC, 0, (int fd), (fd))
IO_RECORD_HOOK(int, fdatasync, HOOK_IO_SYNC, 0, (int fd), (fd))
IO_RECORD_HOOK(int, syncfs, HOOK_IO_SYNC, 0, (int fd), (fd))
IO_RECORD_HOOK(int, sync_file_range, HOOK_IO_SYNC, 0,
               (int fd, off64_t at, off64_t size, unsigned flags), (fd, at, size, flags))
