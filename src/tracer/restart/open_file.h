/* What a thread's descriptor is open on, as far as that decides how calls on it end. */
#ifndef DPROF_TRACER_RESTART_OPEN_FILE_H
#define DPROF_TRACER_RESTART_OPEN_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct open_file {
    pid_t tid;
    int fd;
    struct stat status; /* zeroes if it can't be seen */
};

/* `argument` is the system call's. */
struct open_file open_file_find(pid_t tid, uint64_t argument);
bool open_file_blocks(const struct open_file *file);
/* A device such as /dev/zero, which has no position and gives as much as is asked of it. */
bool open_file_is_endless(const struct open_file *file);
bool open_file_is_terminal(const struct open_file *file);
bool open_file_is_unix_socket(const struct open_file *file);
/* Whether it is a socket without message boundaries. */
bool open_file_is_stream(const struct open_file *file);
/* Returns a duplicate for the caller to close, or -1. It needs Linux 5.6. It is for sockets and
 * terminals alone, since closing one may mean something to another device. */
int open_file_duplicate(const struct open_file *file, pid_t pid);
/* How many bytes a read of a stream or a terminal waits for; 0 if any will do, or if unknown. */
uint64_t open_file_least_read(const struct open_file *file, pid_t pid);

#endif
