/* The hooks for streams and folders, whose descriptors libc opens and closes out of sight. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <stdio.h>

#include "hooks/descriptors.h"
#include "hooks/next.h"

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

/* It comes after the real call, which may still write, with a stamp from before. */
static void note_close(uint64_t stamp, int fd)
{
    descriptors_note_close(stamp, fd, fd);
}

#define OPENING_HOOK(name, parameters, arguments, old_stream, path)                                \
    HOOK FILE *name parameters                                                                     \
    {                                                                                              \
        int old_fd = descriptor_of(old_stream);                                                    \
        uint64_t stamp = thread_stamp_before();                                                    \
        FILE *stream = NEXT(name) arguments;                                                       \
                                                                                                   \
        note_close(stamp, old_fd);                                                                 \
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
        int fd = descriptor_of(stream);                                                            \
        uint64_t stamp = thread_stamp_before();                                                    \
        int result = NEXT(name)(stream);                                                           \
                                                                                                   \
        note_close(stamp, fd);                                                                     \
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
