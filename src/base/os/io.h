/* Whole reads and writes on descriptors. On failure, errno holds the cause. */
#ifndef DPROF_BASE_OS_IO_H
#define DPROF_BASE_OS_IO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

bool io_write_all(int fd, const void *bytes, size_t size_bytes);
bool io_write_at(int fd, const void *bytes, size_t size_bytes, uint64_t offset);
/* Fails if the file ends first. */
bool io_read_at(int fd, void *bytes, size_t size_bytes, uint64_t offset);
/* Reads the start of a small file, and terminates it. Returns its length, or -1. */
ssize_t io_read_text(const char *path, char *text, size_t size_bytes);
/* Opens a regular file for reading. It never opens a device or a FIFO, for which opening alone
 * can block or have effects. Returns -1 on failure. */
int io_open_regular(const char *path);
/* The same for a path as a process with that root folder sees it, so that no link leads outside.
 * A `root_fd` of -1 stands for dprof's own root. */
int io_open_regular_in(int root_fd, const char *path);
/* Closes the descriptor unless it is -1, and sets it to -1. */
void io_close(int *fd);

/* An eventfd: readable from `io_event_raise` until `io_event_clear`. */
int io_event_create(void);
void io_event_raise(int fd);
void io_event_clear(int fd);

#endif
