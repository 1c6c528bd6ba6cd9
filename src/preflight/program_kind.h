/* Whether a program can take the hooks, judged from its file before it runs. Nothing here allocates
 * or calls a hooked function, so it is safe after vfork. It changes errno. Its system calls are
 * among `own_calls`. */
#ifndef DPROF_PREFLIGHT_PROGRAM_KIND_H
#define DPROF_PREFLIGHT_PROGRAM_KIND_H

#include <stdbool.h>
#include <stddef.h>

enum program_kind {
    PROGRAM_MISSING, /* exec will fail */
    PROGRAM_NATIVE,
    PROGRAM_COMPAT,
    /* These go without: */
    PROGRAM_STATIC,
    PROGRAM_PRIVILEGED,
    PROGRAM_FOREIGN, /* another libc, loader or processor */
    PROGRAM_SANITIZED,
    PROGRAM_UNREADABLE,
    PROGRAM_OLD,     /* its glibc is */
    PROGRAM_LOADER,  /* only that runs, as for ldd, or what it is told to run isn't plain */
    PROGRAM_LIMITED, /* to little memory */
    /* The caller finds these, when the library for the program is out of reach: */
    PROGRAM_LACKS_LIBRARY,
    PROGRAM_LACKS_COMPAT_LIBRARY,
    PROGRAM_FILTERED, /* it inherits a seccomp filter that forbids calls of the hooks */
    /* It had the hooks, and has given up the clock or a call that they need. */
    PROGRAM_CONFINED,
    PROGRAM_SILENT,       /* it should have had them, and they never reported */
    PROGRAM_AFTER_ATTACH, /* its starter got the hooks while running, and can't pass them on */
    PROGRAM_UNCHECKED,    /* no hook saw it start */
    PROGRAM_KIND_COUNT,
};

struct program_request {
    char *const *environment; /* that the program is to get */
    char *const *arguments;
    bool (*can_read)(char *const *list); /* NULL if those surely can be */
    size_t read_bytes;                   /* grows by what is read to judge it */
};

/* For a script, it is the kind of its interpreter. A relative path starts at `folder_fd`. */
enum program_kind program_kind_of(struct program_request *request, int folder_fd, const char *path);
/* The same for a command that execvp would look for. */
enum program_kind program_kind_search(struct program_request *request, const char *command);
bool program_kind_is_sanitized(const char *path);
/* Whether the text has the name of a sanitizer's library. */
bool program_kind_names_sanitizer(const char *libraries);

#endif
