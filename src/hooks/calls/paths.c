#include "hooks/calls/paths.h"

#include <string.h>

#include "hooks/unwind/modules.h"

enum {
    MIN_SLOTS = 2 * PATH_ENTRIES_PER_CHUNK,
    MAX_ADDED_SLOTS = 1 << 20, /* for all threads together */
};

#define MAX_FIRST_ID (UINT32_MAX - 2 * PATH_MAX_ENTRIES)

static void *all_paths; /* a list with a struct paths for each index of a thread */
static uint32_t added_slots;

static uint32_t count_entries(const struct paths *paths)
{
    return paths->next_id - paths->first_id;
}

static bool add_chunk(struct thread *thread, struct paths *paths, uint32_t number)
{
    const struct pool *pool = thread->buffer.pool;

    if (!number)
        return false;
    paths->next_entry = memset(&pool->chunks[number - 1], 0, POOL_CHUNK_BYTES);
    if (thread_write(thread, (struct hook_record){.type = HOOK_PATH_CHUNK,
                                                  .kind = !count_entries(paths),
                                                  .amount = number - 1}))
        return true;
    pool_give_back(pool->taken_chunks, number - 1);
    return false;
}

static bool announce(struct thread *thread, struct paths *paths, uintptr_t function)
{
    return (function >= (uintptr_t)paths->module.start &&
            function < (uintptr_t)paths->module.end) ||
           modules_announce(&thread->buffer, function, &paths->module);
}

/* Returns NULL if the table can't grow. One that isn't `is_needed` leaves room for other threads'.
 */
static const struct path *find_or_add(struct thread *thread, struct paths *paths, uint32_t parent,
                                      uintptr_t function, bool is_needed)
{
    struct path *path = paths_search(paths, parent, function);
    uint32_t count = count_entries(paths);

    if (path->id > paths->first_id)
        return path;
    if (count > paths->slot_mask / 2 ||
        (count % PATH_ENTRIES_PER_CHUNK == 0 &&
         !add_chunk(thread, paths,
                    is_needed ? buffer_take_chunk(&thread->buffer)
                              : buffer_take_spare_chunk(&thread->buffer))) ||
        !announce(thread, paths, function) ||
        !thread_write(thread, (struct hook_record){.type = HOOK_PATH,
                                                   .detail = parent - paths->first_id,
                                                   .address = function}))
        return NULL;
    *path = (struct path){function, parent, paths->next_id++, paths->next_entry++};
    return path;
}

static void grow_index(struct paths *paths)
{
    __atomic_fetch_add(&added_slots, paths->slot_mask + 1, __ATOMIC_RELAXED);
    paths->slot_mask = paths->slot_mask * 2 + 1;
}

static void empty_index(struct paths *paths)
{
    uint32_t depth = (uint32_t)(paths->top - paths->calls);

    if (count_entries(paths) > paths->slot_mask / 2 && paths->slot_mask < PATHS_MAX_SLOTS - 1 &&
        SHARED_LOAD(added_slots) < MAX_ADDED_SLOTS)
        grow_index(paths);
    while (paths->slot_mask / 4 < depth)
        grow_index(paths);
    if (paths->next_id > MAX_FIRST_ID) {
        memset(paths->slots, 0, (paths->slot_mask + 1) * sizeof *paths->slots);
        paths->next_id = 0;
    }
    paths->first_id = paths->next_id;
    paths->spare_path = (struct path){.id = paths->first_id, .entry = &paths->spare_entry};
    paths->calls[0] = (struct open_call){.sp = UINTPTR_MAX,
                                         .entry = &paths->spare_entry,
                                         .id = paths->first_id,
                                         .children_id = paths->first_id};
}

/* The open calls get entries again, with no count. */
static bool fill_table(struct thread *thread, struct paths *paths)
{
    if (!add_chunk(thread, paths, buffer_take_chunk(&thread->buffer)))
        return false;
    paths->head = (struct path_head *)paths->next_entry++;
    paths->next_id++;
    for (struct open_call *call = paths->calls + 1; call <= paths->top; call++) {
        const struct path *path =
            find_or_add(thread, paths, call[-1].children_id, call->function, true);

        if (!path)
            return false;
        paths_place(paths, call, path);
    }
    return true;
}

/* dprof charges the time since the last event to the old table. */
static void begin_table(struct thread *thread, struct paths *paths)
{
    paths->clock += process_loose_timestamp() - paths->last;
    paths->known_generation = SHARED_ACQUIRE(*paths->module_generation);
    paths->module = (struct byte_range){0};
    empty_index(paths);
    thread->buffer.has_tables = fill_table(thread, paths);
    if (!thread->buffer.has_tables) {
        paths->head = &paths->spare_head;
        paths->next_id += paths->next_id == paths->first_id;
        empty_index(paths);
        for (struct open_call *call = paths->calls + 1; call <= paths->top; call++)
            paths_place(paths, call, &paths->spare_path);
    }
    paths->last = process_loose_timestamp();
    SHARED_STORE(paths->head->last, paths->last);
    paths_publish(paths);
}

/* After a fork the thread has another index, and brings its open calls along. They start now. */
static void take_over(struct paths *paths, const struct paths *old)
{
    size_t depth = old && old->owner == &locals && old->waking == process.waking
                       ? (size_t)(old->top - old->calls)
                       : 0;

    for (size_t i = 1; i <= depth && i <= PATHS_MAX_OPEN; i++) {
        paths->calls[i] = old->calls[i];
        paths->calls[i].start = 0;
    }
    paths->top = paths->calls + (depth <= PATHS_MAX_OPEN ? depth : 0);
    paths->last = process_loose_timestamp();
    paths->clock = 0;
    paths->slot_mask |= MIN_SLOTS - 1;
    paths->module_generation = modules_generation_place();
    paths->owner = &locals;
    paths->waking = process.waking;
    paths->process = process.wiped->owner.process;
}

struct paths *paths_renew(struct thread *thread)
{
    void **list = process_map_once(&all_paths, THREAD_MAX_COUNT * sizeof *list, false);
    struct paths *paths =
        list ? process_map_once(&list[thread->index], sizeof *paths, false) : NULL;

    if (!paths)
        return NULL;
    if (paths != PATHS_OWN || paths->owner != &locals || paths->waking != process.waking ||
        paths->process != process.wiped->owner.process)
        take_over(paths, PATHS_OWN);
    PATHS_OWN = paths;
    begin_table(thread, paths);
    return paths;
}

const struct path *paths_add(struct thread *thread, struct paths *paths, uintptr_t function)
{
    const struct path *path = NULL;

    for (int attempt = 0; !path && thread->buffer.has_tables && attempt < 2; attempt++) {
        path = find_or_add(thread, paths, paths->top->children_id, function, attempt);
        if (!path && !attempt)
            begin_table(thread, paths);
    }
    paths->last = process_loose_timestamp();
    SHARED_STORE(paths->head->last, paths->last);
    if (path)
        return path;
    thread->buffer.has_tables = false;
    thread_count_drop(thread->buffer.slot, false);
    return &paths->spare_path;
}
