/* The hooks for streams and folders, whose descriptors libc opens and closes out of sight. */
#include <dirent.h>
#include <errno.h>
#include <mntent.h>
#include <stdio.h>

#include "hooks/descriptors.h"
#include "hooks/hook_exec.h"
#include "hooks/next.h"

/* fileno would set errno for a stream in memory. */
static int descriptor_of(FILE *stream)
{
    int old_errno = errno;
    int fd = stream ? fileno_unlocked(stream) : -1;

    errno = old_errno;
    return fd;
}

static void note_close(FILE *stream)
{
    int fd = descriptor_of(stream);

    descriptors_note_close(0, fd, fd);
}

#define OPENING_HOOK(name, parameters, arguments, old_stream)                                      \
    HOOK FILE *name parameters                                                                     \
    {                                                                                              \
        note_close(old_stream);                                                                    \
                                                                                                   \
        FILE *stream = NEXT(name) arguments;                                                       \
                                                                                                   \
        descriptors_note_open(ARCH_OWN_FRAME(), descriptor_of(stream));                            \
        return stream;                                                                             \
    }

OPENING_HOOK(fopen, (const char *path, const char *mode), (path, mode), NULL)
OPENING_HOOK(fopen64, (const char *path, const char *mode), (path, mode), NULL)
OPENING_HOOK(freopen, (const char *path, const char *mode, FILE *old), (path, mode, old), old)
OPENING_HOOK(freopen64, (const char *path, const char *mode, FILE *old), (path, mode, old), old)
OPENING_HOOK(tmpfile, (void), (), NULL)
OPENING_HOOK(tmpfile64, (void), (), NULL)

HOOK FILE *popen(const char *command, const char *mode)
{
    hook_exec_prepare_shell();

    FILE *stream = NEXT(popen)(command, mode);

    descriptors_note_open(ARCH_OWN_FRAME(), descriptor_of(stream));
    return stream;
}

#define CLOSING_HOOK(name)                                                                         \
    HOOK int name(FILE *stream)                                                                    \
    {                                                                                              \
        note_close(stream);                                                                        \
        return NEXT(name)(stream);                                                                 \
    }

CLOSING_HOOK(fclose)
CLOSING_HOOK(pclose)
CLOSING_HOOK(endmntent)

HOOK DIR *opendir(const char *path)
{
    DIR *folder = NEXT(opendir)(path);

    if (folder)
        descriptors_note_open(ARCH_OWN_FRAME(), dirfd(folder));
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
