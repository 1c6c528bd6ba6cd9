/* The hooks for streams and folders, whose descriptors libc opens and closes out of sight. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>

#include "hooks/bind/next.h"
#include "hooks/io/descriptors.h"
#include "hooks/io/stdio_tables.h"

/* fileno would set errno for a stream in memory. */
static int descriptor_of(FILE *stream)
{
    int old_errno = errno;
    int fd = stream ? fileno_unlocked(stream) : -1;

    errno = old_errno;
    return fd;
}

static void name_stream(int fd, const char *path)
{
    if (path)
        naming_by_path(fd, AT_FDCWD, path);
    else
        naming_by_asking(fd);
}

struct closing {
    int fd;
    uint32_t closed_stream_count;
    uint64_t timestamp;
};

static struct closing begin_close(FILE *stream)
{
    return (struct closing){descriptor_of(stream), stdio_tables_closed_count,
                            thread_timestamp_before()};
}

/* It comes after the real call, which may still write. By then the number may be another thread's,
 * so a close that stdio's tables have shown in time isn't noted again. */
static void end_close(struct closing closing)
{
    if (closing.closed_stream_count == stdio_tables_closed_count)
        descriptors_note_close(closing.timestamp, closing.fd, closing.fd);
}

#define OPENING_HOOK(name, parameters, arguments, old_stream, path)                                \
    HOOK FILE *name parameters                                                                     \
    {                                                                                              \
        struct closing closing = begin_close(old_stream);                                          \
        FILE *stream = NEXT(name) arguments;                                                       \
                                                                                                   \
        end_close(closing);                                                                        \
        DESCRIPTORS_OPENED(descriptor_of(stream), name_stream(opened, (path)));                    \
        return stream;                                                                             \
    }

OPENING_HOOK(fopen, (const char *path, const char *mode), (path, mode), NULL, path)
OPENING_HOOK(fopen64, (const char *path, const char *mode), (path, mode), NULL, path)
OPENING_HOOK(freopen, (const char *path, const char *mode, FILE *old), (path, mode, old), old, path)
OPENING_HOOK(freopen64, (const char *path, const char *mode, FILE *old), (path, mode, old), old,
             path)
OPENING_HOOK(tmpfile, (void), (), NULL, NULL)
OPENING_HOOK(tmpfile64, (void), (), NULL, NULL)

#define CLOSING_HOOK(name)                                                                         \
    HOOK int name(FILE *stream)                                                                    \
    {                                                                                              \
        struct closing closing = begin_close(stream);                                              \
        int result = NEXT(name)(stream);                                                           \
                                                                                                   \
        end_close(closing);                                                                        \
        return result;                                                                             \
    }

CLOSING_HOOK(fclose)
CLOSING_HOOK(pclose)
CLOSING_HOOK(endmntent)

HOOK DIR *opendir(const char *path)
{
    DIR *folder = NEXT(opendir)(path);

    if (folder)
        DESCRIPTORS_OPENED(dirfd(folder), naming_by_path(opened, AT_FDCWD, path));
    return folder;
}

/* glibc answers NULL with an error, whatever its header says. */
HOOK int closedir(DIR *folder)
{
    DIR *volatile unchecked = folder;

    if (unchecked)
        descriptors_note_close(0, dirfd(folder), dirfd(folder));
    return NEXT(closedir)(folder);
}
