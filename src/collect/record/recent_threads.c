#include "collect/record/recent_threads.h"

#include <stdio.h>

static uint64_t key_of(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

void recent_threads_age(struct recent_threads *memory)
{
    vec_free(&memory->older.threads);
    map_free(&memory->older.places);
    *memory = (struct recent_threads){.older = memory->newer};
}

void recent_threads_free(struct recent_threads *memory)
{
    recent_threads_age(memory);
    recent_threads_age(memory);
}

void recent_threads_add(struct recent_threads *memory, struct thread_def def, const char *name,
                        uint64_t end_ns)
{
    struct recent_thread thread = {.def = def, .end_ns = end_ns};

    snprintf(thread.name, sizeof thread.name, "%s", name);
    vec_push(&memory->newer.threads, thread);
    map_put(&memory->newer.places, key_of(def.pid, def.tid), memory->newer.threads.count);
}

static const struct recent_thread *find_in(const struct thread_generation *generation, uint64_t key)
{
    uint64_t place = map_get(&generation->places, key);

    return place ? &generation->threads.items[place - 1] : NULL;
}

const struct recent_thread *recent_threads_find(const struct recent_threads *memory, pid_t pid,
                                                pid_t tid)
{
    uint64_t key = key_of((uint32_t)pid, (uint32_t)tid);
    const struct recent_thread *thread = find_in(&memory->newer, key);

    return thread ? thread : find_in(&memory->older, key);
}
