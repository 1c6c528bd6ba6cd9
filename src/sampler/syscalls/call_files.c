#include "sampler/syscalls/call_files.h"

enum {
    MAX_ENTRIES = 1 << 16,
};

#define NAME_CLOSED "[closed]"

static void forget_names(struct call_files *files)
{
    string_pool_free(&files->names);
    map_free(&files->known);
    map_free(&files->renewals);
}

void call_files_free(struct call_files *files)
{
    forget_names(files);
    map_free(&files->closed_ns);
    descriptor_names_free(&files->descriptors);
}

void call_files_make_room(struct call_files *files)
{
    if (files->known.count + files->renewals.count + string_pool_count(&files->names) > MAX_ENTRIES)
        forget_names(files);
}

static uint64_t place_of(pid_t pid, uint32_t fd)
{
    return (uint64_t)pid << 32 | fd;
}

static uint64_t key_of(const struct call_files *files, pid_t pid, uint32_t fd)
{
    return hash_mix(map_get(&files->renewals, (uint64_t)pid), place_of(pid, fd));
}

const char *call_files_name(struct call_files *files, const struct thread *thread, uint32_t fd,
                            uint64_t time_ns)
{
    pid_t pid = thread->process->pid;
    uint32_t id = (uint32_t)map_get(&files->known, key_of(files, pid, fd));

    if (id)
        return string_pool_text(&files->names, id);

    bool is_open = map_get(&files->closed_ns, place_of(pid, fd)) < time_ns &&
                   descriptor_names_find(&files->descriptors, thread->tid, (int)fd, &files->found);

    if (is_open)
        files->look_ahead(files->context);
    is_open = is_open && files->all_closed_ns < time_ns &&
              map_get(&files->closed_ns, place_of(pid, fd)) < time_ns &&
              map_get(&files->closed_ns, place_of(pid, CALL_FILES_ALL)) < time_ns;
    id = string_pool_intern(&files->names, is_open ? files->found.name : NAME_CLOSED);
    map_put(&files->known, key_of(files, pid, fd), id);
    return string_pool_text(&files->names, id);
}

void call_files_close(struct call_files *files, pid_t pid, uint32_t fd)
{
    if (fd == CALL_FILES_ALL)
        map_put(&files->renewals, (uint64_t)pid, map_get(&files->renewals, (uint64_t)pid) + 1);
    else
        map_remove(&files->known, key_of(files, pid, fd));
}

/* When there are too many, all of them are taken to have been closed just now. */
void call_files_foresee(struct call_files *files, pid_t pid, uint32_t fd, uint64_t time_ns)
{
    if (files->closed_ns.count > MAX_ENTRIES) {
        map_free(&files->closed_ns);
        files->all_closed_ns = time_ns;
    }
    map_put(&files->closed_ns, place_of(pid, fd),
            MAX(map_get(&files->closed_ns, place_of(pid, fd)), time_ns));
}
