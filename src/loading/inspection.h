/* What a running process is made of, as far as that bears on the hooks. It is read from outside,
 * without stopping anything, and takes the same permission as ptrace. */
#ifndef DPROF_LOADING_INSPECTION_H
#define DPROF_LOADING_INSPECTION_H

#include "abi/hook_control.h"
#include "loading/remote_image.h"
#include "procfs/task.h"

enum object_role {
    ROLE_OTHER,
    ROLE_LIBC,
    ROLE_LOADER,
    ROLE_HOOKS,
    ROLE_SANITIZER,
    ROLE_ALLOCATOR,
    ROLE_COUNT,
};

struct loaded_object {
    uint64_t start;
    dev_t device;
    ino_t inode;
    enum object_role role;
    struct remote_image image;
};

/* Memory in which a thread may have its stack. */
struct stack_region {
    uint64_t start; /* for the first thread's, as far as it may grow */
    uint64_t end;
};

struct inspection {
    pid_t pid;
    pid_t tid;
    /* It stays with the program that was inspected: after an exec or an exit, it can't be used. */
    int memory_fd;
    bool is_compat;
    bool is_static;
    bool is_privileged;
    VEC(struct loaded_object) objects;
    VEC(struct stack_region) stacks;
    size_t role_counts[ROLE_COUNT];
    const struct loaded_object *program; /* or NULL */
    uint64_t control;                    /* the address of the hooks' struct hook_control, or 0 */
};

/* `tid` is any live thread. On failure errno holds the cause. It is to be freed either way. */
bool inspection_take(struct inspection *inspection, pid_t pid, pid_t tid);
void inspection_free(struct inspection *inspection);

/* NULL if there is none. */
const struct loaded_object *inspection_find_role(const struct inspection *inspection,
                                                 enum object_role role);
const struct loaded_object *inspection_find_file(const struct inspection *inspection, dev_t device,
                                                 ino_t inode);

bool inspection_read(const struct inspection *inspection, uint64_t address, void *bytes,
                     size_t size_bytes);
bool inspection_write(const struct inspection *inspection, uint64_t address, const void *bytes,
                      size_t size_bytes);

#endif
