/* What a thread keeps about locks for itself. */
#ifndef DPROF_HOOKS_LOCKS_LOCK_STATE_H
#define DPROF_HOOKS_LOCKS_LOCK_STATE_H

#include "abi/lock_entry.h"
#include "hooks/core/budget.h"
#include "hooks/core/thread.h"

enum {
    LOCK_MAX_READ_HOLDS = 8,
    LOCK_KNOWN_SERIALS = 64,
    LOCK_ACQUISITIONS = 8,
    LOCK_SEMAPHORE_HOLDS = 4,
};

struct read_hold {
    const struct lock_entry *entry;
    uint64_t since;
};

/* The function that took a lock, as it was then. */
struct acquisition {
    const struct lock_entry *entry;
    uintptr_t sp;
    uintptr_t fp;
    uintptr_t pc;
};

struct lock_state {
    struct acquisition acquisitions[LOCK_ACQUISITIONS]; /* by their entries' addresses */
    struct budget budget;
    uint32_t read_owed; /* as in an entry, for holds that it shares */
    uint32_t read_count;
    struct read_hold read_holds[LOCK_MAX_READ_HOLDS];
    struct read_hold semaphore_holds[LOCK_SEMAPHORE_HOLDS]; /* by their entries' addresses */
    uint32_t serials[LOCK_KNOWN_SERIALS]; /* of locks that dprof knows it to use */
};

#define LOCK_STATE(thread) THREAD_ROOM((thread)->states.locks, struct lock_state)

#endif
