/* Names and reads files in /proc, whatever they hold. */
#ifndef DPROF_PROCFS_FILES_H
#define DPROF_PROCFS_FILES_H

#include <stdbool.h>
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

/* Both go on for as long as `visit` returns true. The first returns whether there was any line. */
bool procfs_visit_lines(const char *path, bool (*visit)(void *context, char *line), void *context);
/* Visits up to `max_count` descriptors, each by its link in /proc and the name that this holds. */
void procfs_visit_descriptors(pid_t tid, size_t max_count,
                              bool (*visit)(void *context, const char *link, const char *name),
                              void *context);

#endif
