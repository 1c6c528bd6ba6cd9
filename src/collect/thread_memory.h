/* Remembers for a few seconds which thread had an id, so that the sampler and the hooks agree on a
 * thread that one of them meets before the other, or after its end. A zeroed one is empty. */
#ifndef DPROF_COLLECT_THREAD_MEMORY_H
#define DPROF_COLLECT_THREAD_MEMORY_H

#include "base/map.h"
#include "store/catalog.h"
#include "target/procfs.h"

struct remembered_thread {
    struct thread_def def; /* its key alone */
    char name[PROCFS_NAME_BYTES];
    uint64_t end_ns; /* since the recording began, or 0 */
};

struct thread_generation {
    VEC(struct remembered_thread) threads;
    struct map places; /* from a pid and a tid to 1 + an index */
};

struct thread_memory {
    struct thread_generation newer;
    struct thread_generation older;
};

void thread_memory_free(struct thread_memory *memory);
void thread_memory_add(struct thread_memory *memory, struct thread_def def, const char *name,
                       uint64_t end_ns);
/* The latest with those ids, or NULL. It lasts until the next change. */
const struct remembered_thread *thread_memory_find(const struct thread_memory *memory, pid_t pid,
                                                   pid_t tid);
/* Forgets those that were added before the previous call. */
void thread_memory_age(struct thread_memory *memory);

#endif
