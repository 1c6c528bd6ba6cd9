/* Tells dprof what each descriptor is, since it may be closed before dprof could look. The usual
 * kinds are named from the arguments that made them, with no system call. AT_FDCWD stands for the
 * working folder. None of these changes errno. */
#ifndef DPROF_HOOKS_IO_NAMING_H
#define DPROF_HOOKS_IO_NAMING_H

#include <sys/socket.h>

#include "abi/hook_record.h"

enum {
    NAMING_LINK_PATH_BYTES = 32,
};

/* The descriptor's link in /proc. */
void naming_put_link(char path[NAMING_LINK_PATH_BYTES], int fd);

bool naming_start(void);
/* For when their memory is about to be unmapped. */
void naming_stop(void);
void naming_of_inherited(void);
/* Forgets which have names. */
void naming_reset(void);

void naming_by_path(int fd, int folder_fd, const char *path);
void naming_as_copy(int fd, int original_fd);
void naming_as_socket(int fd, int domain, int type);
/* The kernel must have accepted the address as readable. */
void naming_by_address(int fd, enum naming how, const void *address, socklen_t length);
bool naming_can_ask(void);
/* These ask the kernel, unless a seccomp filter may forbid that. */
void naming_by_asking(int fd);
void naming_of_new_folder(const char *path);
/* For one that was opened out of sight, as by libc for itself or before the hooks woke. */
void naming_after_use(int fd);

enum {
    NAMING_MAX_KNOWN = 1 << 20,
    NAMING_WORD_BITS = 32,
};

/* A bit for each descriptor that has a name. It is there while the hooks are awake. */
extern uint32_t *naming_known __attribute__((visibility("hidden")));

static inline bool naming_is_known(int fd)
{
    return (unsigned)fd >= NAMING_MAX_KNOWN ||
           SHARED_LOAD(naming_known[(unsigned)fd / NAMING_WORD_BITS]) >>
                   (unsigned)fd % NAMING_WORD_BITS &
               1;
}

void naming_forget(int64_t first, int64_t last);

#endif
