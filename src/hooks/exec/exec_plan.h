/* Decides whether a program that is about to run gets the hooks, and tells dprof if it doesn't.
 * Nothing here allocates or changes errno, so it is safe after vfork. */
#ifndef DPROF_HOOKS_EXEC_EXEC_PLAN_H
#define DPROF_HOOKS_EXEC_EXEC_PLAN_H

#include "abi/hook_setting.h"

struct program {
    int folder_fd;
    const char *path; /* "" for that descriptor itself */
    bool is_searched;
    bool is_spawned;
    bool may_change_folder; /* first, and then find a relative path elsewhere */
    char *const *arguments; /* may be NULL */
};

struct exec_plan {
    struct hook_environment environment;
    size_t room_bytes; /* for building that; 0 if the original will do */
};

/* The path and the environment may be bad pointers. */
struct exec_plan exec_plan_make(struct program program, char *const *environment);
/* Whether the calling thread can take that much of its stack. */
bool exec_plan_has_stack(size_t size_bytes);

#endif
