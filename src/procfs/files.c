#include "procfs/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/os/io.h"

enum {
    READ_BYTES = 2048,
};

const char *procfs_format_path(char path[PROCFS_PATH_BYTES], const char *format, ...)
{
    FORMAT_ARGUMENTS(path, PROCFS_PATH_BYTES, format);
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

struct procfs_lines procfs_lines_open(const char *path)
{
    return (struct procfs_lines){.file = fopen(path, "re")};
}

bool procfs_lines_next(struct procfs_lines *lines)
{
    return lines->file && getline(&lines->line, &lines->capacity, lines->file) > 0;
}

void procfs_lines_close(struct procfs_lines *lines)
{
    free(lines->line);
    if (lines->file)
        fclose(lines->file);
}

bool procfs_find_descriptor(pid_t tid, size_t max_count,
                            bool (*matches)(void *context, const char *link, const char *name),
                            void *context)
{
    DIR *folder = opendir(PROCFS_PATH("%d/fd", tid));
    const struct dirent *entry;
    char name[PATH_MAX];
    bool is_found = false;

    if (!folder)
        return false;
    for (size_t i = 0; !is_found && i < max_count && (entry = readdir(folder)); i++) {
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, name, sizeof name - 1);

        name[MAX(length, 0)] = '\0';
        is_found =
            length > 0 && matches(context, PROCFS_PATH("%d/fd/%s", tid, entry->d_name), name);
    }
    closedir(folder);
    return is_found;
}
