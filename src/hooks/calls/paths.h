/* A thread's open calls of instrumented functions, and the index of its table of paths. Neither is
 * wiped by a fork, so a child goes on within its parent's calls. All of it needs the critical
 * section. */
#ifndef DPROF_HOOKS_CALLS_PATHS_H
#define DPROF_HOOKS_CALLS_PATHS_H

#include "abi/path_entry.h"
#include "hooks/core/thread.h"
#include "hooks/sys/byte_range.h"

enum {
    PATHS_MAX_OPEN = 4096, /* deeper calls are counted, but not timed */
    PATHS_MAX_SLOTS = 2 * PATH_MAX_ENTRIES,
};

/* Ids only grow, so a new table needs no clearing of the index. */
struct path {
    uintptr_t function;
    uint32_t parent;
    uint32_t id;
    struct path_entry *entry;
};

struct open_call {
    uintptr_t function;
    uintptr_t sp;   /* as it called the hook */
    uintptr_t pc;   /* where it did */
    uintptr_t site; /* where it returns to; an inlined call has that of its host */
    struct path_entry *entry;
    uint64_t start;
    uint32_t id;
    uint32_t children_id; /* of the path that its callees continue */
};

struct paths {
    struct open_call *top;
    struct path_head *head;
    uint64_t last; /* as in the head, like the next */
    uint64_t clock;
    uint32_t first_id; /* that of the head */
    uint32_t slot_mask;
    const uint32_t *module_generation;
    uint32_t known_generation;

    uint32_t next_id;
    struct path_entry *next_entry;
    struct byte_range module; /* the last one that dprof was told of */
    /* A call that has another stack in its frame, up to `guest_sp`. It may have ended. */
    const struct open_call *host;
    uintptr_t host_sp;
    uintptr_t guest_sp;
    const struct thread_locals *owner;
    uint32_t waking;
    uint32_t process;
    /* These take the writes while there is no table. */
    struct path_head spare_head;
    struct path_entry spare_entry;
    struct path spare_path;

    struct open_call calls[PATHS_MAX_OPEN + 1]; /* the first is none */
    struct path slots[PATHS_MAX_SLOTS];
};

/* NULL until the thread calls an instrumented function. */
#define PATHS_OWN (*THREAD_ROOM(locals.rooms.calls, struct paths *))

/* Begins a new table if the pool has room. Returns NULL only if there is no memory at all. */
struct paths *paths_renew(struct thread *thread);
/* Adds the path on which the running function calls that one, and may begin a new table for it. */
const struct path *paths_add(struct thread *thread, struct paths *paths, uintptr_t function);

static inline bool paths_are_current(const struct thread *thread)
{
    return thread->buffer.has_tables &&
           SHARED_LOAD(*PATHS_OWN->module_generation) == PATHS_OWN->known_generation;
}

static inline struct paths *paths_of(struct thread *thread)
{
    return paths_are_current(thread) ? PATHS_OWN : paths_renew(thread);
}

/* Returns the path's slot, or else the free one where it belongs. */
static inline struct path *paths_search(struct paths *paths, uint32_t parent, uintptr_t function)
{
    for (uint32_t i = ((uint32_t)function + parent * 0x85ebca6bU) * 0x9e3779b1U >> 16;; i++) {
        struct path *path = &paths->slots[i & paths->slot_mask];

        if (__builtin_expect(path->function == function && path->parent == parent, 1) ||
            path->id <= paths->first_id)
            return path;
    }
}

static inline void paths_place(const struct paths *paths, struct open_call *call,
                               const struct path *path)
{
    call->entry = path->entry;
    call->id = path->id;
    call->children_id = call < paths->calls + PATH_MAX_DEPTH ? path->id : call[-1].children_id;
    SHARED_STORE(path->entry->start, call->start);
}

/* Ends an event. */
static inline void paths_publish(struct paths *paths)
{
    SHARED_STORE(paths->head->top, paths->top->id - paths->first_id);
    SHARED_RELEASE(paths->head->clock, paths->clock);
}

#endif
