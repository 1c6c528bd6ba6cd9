#include "procfs/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/os/io.h"

enum {
    READ_BYTES = 2048,
};

const char *procfs_format_path(char path[PROCFS_PATH_BYTES], const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, PROCFS_PATH_BYTES, format, arguments);
    va_end(arguments);
    return path;
}

bool procfs_read_file(const char *path, byte_vec *bytes)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = 0;

    bytes->count = 0;
    do {
        bytes->count += (size_t)got;
        vec_reserve(bytes, bytes->count + READ_BYTES);
    } while (fd >= 0 && (got = read(fd, bytes->items + bytes->count, READ_BYTES)) > 0);
    bytes->items[bytes->count] = '\0';
    io_close(&fd);
    return bytes->count > 0;
}

bool procfs_visit_lines(const char *path, bool (*visit)(void *context, char *line), void *context)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool has_lines = false;

    if (!file)
        return false;
    for (bool goes_on = true; goes_on && getline(&line, &capacity, file) > 0; has_lines = true)
        goes_on = visit(context, line);
    free(line);
    fclose(file);
    return has_lines;
}

void procfs_visit_descriptors(pid_t tid, size_t max_count,
                              bool (*visit)(void *context, const char *link, const char *name),
                              void *context)
{
    DIR *folder = opendir(PROCFS_PATH("%d/fd", tid));
    const struct dirent *entry;
    char name[PATH_MAX];

    if (!folder)
        return;
    for (size_t i = 0; i < max_count && (entry = readdir(folder)); i++) {
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, name, sizeof name - 1);

        name[MAX(length, 0)] = '\0';
        if (length > 0 && !visit(context, PROCFS_PATH("%d/fd/%s", tid, entry->d_name), name))
            break;
    }
    closedir(folder);
}
