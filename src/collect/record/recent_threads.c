#include "collect/record/recent_threads.h"

#include <stdio.h>

static uint64_t key_of(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

void recent_threads_age(struct recent_threads *recent)
{
    vec_free(&recent->older.threads);
    map_free(&recent->older.places);
    *recent = (struct recent_threads){.older = recent->newer};
}

void recent_threads_free(struct recent_threads *recent)
{
    recent_threads_age(recent);
    recent_threads_age(recent);
}

void recent_threads_add(struct recent_threads *recent, struct thread_def def, const char *name,
                        uint64_t end_ns)
{
    struct recent_thread thread = {.def = def, .end_ns = end_ns};

    snprintf(thread.name, sizeof thread.name, "%s", name);
    vec_push(&recent->newer.threads, thread);
    map_put(&recent->newer.places, key_of(def.pid, def.tid), recent->newer.threads.count);
}

static const struct recent_thread *find_in(const struct thread_generation *generation, uint64_t key)
{
    uint64_t place = map_get(&generation->places, key);

    return place ? &generation->threads.items[place - 1] : NULL;
}

const struct recent_thread *recent_threads_find(const struct recent_threads *recent, pid_t pid,
                                                pid_t tid)
{
    uint64_t key = key_of((uint32_t)pid, (uint32_t)tid);
    const struct recent_thread *thread = find_in(&recent->newer, key);

    return thread ? thread : find_in(&recent->older, key);
}
