/* Remembers for a few seconds which thread had an id, so that the sampler and the hooks agree on a
 * thread that one of them meets before the other, or after its end. A zeroed one is empty. */
#ifndef DPROF_COLLECT_RECORD_RECENT_THREADS_H
#define DPROF_COLLECT_RECORD_RECENT_THREADS_H

#include "base/map.h"
#include "procfs/task.h"
#include "store/catalog.h"

struct recent_thread {
    struct thread_def def; /* its key alone */
    char name[PROCFS_NAME_BYTES];
    uint64_t end_ns; /* since the recording began, or 0 */
};

struct thread_generation {
    VEC(struct recent_thread) threads;
    struct map places; /* from a pid and a tid to 1 + an index */
};

struct recent_threads {
    struct thread_generation newer;
    struct thread_generation older;
};

void recent_threads_free(struct recent_threads *recent);
void recent_threads_add(struct recent_threads *recent, struct thread_def def, const char *name,
                        uint64_t end_ns);
/* The latest with those ids, or NULL. It lasts until the next change. */
const struct recent_thread *recent_threads_find(const struct recent_threads *recent, pid_t pid,
                                                pid_t tid);
/* Forgets those that were added before the previous call. */
void recent_threads_age(struct recent_threads *recent);

#endif
