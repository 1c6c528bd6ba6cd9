#include "collect/thread_memory.h"

#include <stdio.h>

static uint64_t key_of(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

void thread_memory_age(struct thread_memory *memory)
{
    vec_free(&memory->older.threads);
    map_free(&memory->older.places);
    *memory = (struct thread_memory){.older = memory->newer};
}

void thread_memory_free(struct thread_memory *memory)
{
    thread_memory_age(memory);
    thread_memory_age(memory);
}

void thread_memory_add(struct thread_memory *memory, struct thread_def def, const char *name,
                       uint64_t end_ns)
{
    struct remembered_thread thread = {.def = def, .end_ns = end_ns};

    snprintf(thread.name, sizeof thread.name, "%s", name);
    vec_push(&memory->newer.threads, thread);
    map_put(&memory->newer.places, key_of(def.pid, def.tid), memory->newer.threads.count);
}

static const struct remembered_thread *find_in(const struct thread_generation *generation,
                                               uint64_t key)
{
    uint64_t place = map_get(&generation->places, key);

    return place ? &generation->threads.items[place - 1] : NULL;
}

const struct remembered_thread *thread_memory_find(const struct thread_memory *memory, pid_t pid,
                                                   pid_t tid)
{
    uint64_t key = key_of((uint32_t)pid, (uint32_t)tid);
    const struct remembered_thread *thread = find_in(&memory->newer, key);

    return thread ? thread : find_in(&memory->older, key);
}
