/* Names and reads files in /proc, whatever they hold. */
#ifndef DPROF_PROCFS_FILES_H
#define DPROF_PROCFS_FILES_H

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/vec.h"

enum {
    PROCFS_PATH_BYTES = 96,
};

/* Formats a path below /proc. It lasts to the end of the enclosing block. */
#define PROCFS_PATH(...) procfs_format_path((char[PROCFS_PATH_BYTES]){0}, "/proc/" __VA_ARGS__)

const char *procfs_format_path(char path[PROCFS_PATH_BYTES], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Replaces `bytes` with a file of any length, and puts a terminator after it. Returns whether it
 * has any. */
bool procfs_read_file(const char *path, byte_vec *bytes);

struct procfs_lines {
    FILE *file; /* NULL if it couldn't be opened, and so has no lines */
    char *line; /* the latest */
    size_t capacity;
};

struct procfs_lines procfs_lines_open(const char *path);
bool procfs_lines_next(struct procfs_lines *lines);
void procfs_lines_close(struct procfs_lines *lines);

/* Tries up to `max_count` descriptors, each by its link in /proc and the name that this holds. */
bool procfs_find_descriptor(pid_t tid, size_t max_count,
                            bool (*matches)(void *context, const char *link, const char *name),
                            void *context);

#endif
