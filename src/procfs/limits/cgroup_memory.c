#include "procfs/limits/cgroup_memory.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/os/io.h"
#include "procfs/files.h"

enum {
    STAT_BYTES = 8192,
    EVENTS_BYTES = 256,
};

/* A group, as the start of the path of itself or of a descendant. */
struct level {
    const struct cgroup_folder *folder;
    size_t length;
};

static bool parse_number(const char *text, uint64_t *value)
{
    if (!isdigit((unsigned char)*text))
        return false;
    *value = strtoull(text, NULL, 10);
    return true;
}

bool cgroup_parse_counter(const char *text, const char *key, uint64_t *value)
{
    size_t length = strlen(key);

    for (const char *found = text; (found = strstr(found, key)); found += length)
        if ((found == text || found[-1] == '\n') && found[length] == ' ')
            return parse_number(found + length + 1, value);
    return false;
}

/* Shared memory and locked pages are on other lists than these. */
uint64_t cgroup_parse_reclaimable(const char *text, bool is_v1)
{
    static const char *const keys[][4] = {{"active_file", "inactive_file", "slab_reclaimable"},
                                          {"total_active_file", "total_inactive_file"}};
    uint64_t sum = 0;
    uint64_t value;

    for (const char *const *key = keys[is_v1]; *key; key++)
        if (cgroup_parse_counter(text, *key, &value))
            sum += value;
    return sum;
}

static const char *file_path(struct level level, const char *name, char path[PATH_MAX])
{
    int length = snprintf(path, PATH_MAX, "%.*s/%s", (int)level.length, level.folder->path, name);

    return length < PATH_MAX ? path : "";
}

static bool read_text(struct level level, const char *name, char *text, size_t size_bytes)
{
    char path[PATH_MAX];

    return io_read_text(file_path(level, name, path), text, size_bytes) > 0;
}

static bool read_number(struct level level, const char *name, uint64_t *value)
{
    char text[32];

    return read_text(level, name, text, sizeof text) && parse_number(text, value);
}

static bool go_to_parent(struct level *level)
{
    if (level->length <= level->folder->mount_length)
        return false;
    while (level->folder->path[--level->length] != '/')
        continue;
    return true;
}

/* Before Linux 5.11, a group of version 1 could leave out its descendants. */
static bool covers_descendants(struct level level)
{
    uint64_t is_on = 1;

    if (level.folder->is_v1 && level.folder->path[level.length])
        read_number(level, "memory.use_hierarchy", &is_on);
    return is_on;
}

/* Version 1 doesn't say how much of the kernel's memory is caches, so all of that is left out. */
static bool subtract_reclaimable(struct level level, uint64_t *usage_bytes)
{
    char text[STAT_BYTES];
    uint64_t bytes = 0;

    if (level.folder->is_v1)
        read_number(level, "memory.kmem.usage_in_bytes", &bytes);
    if (!read_text(level, "memory.stat", text, sizeof text))
        return false;
    bytes += cgroup_parse_reclaimable(text, level.folder->is_v1);
    *usage_bytes -= MIN(*usage_bytes, bytes);
    return true;
}

/* memory.stat is slow, so it is read only if the whole usage would leave the least room. */
static void tighten(struct level level, uint64_t machine_bytes, struct memory_limit *least)
{
    bool is_v1 = level.folder->is_v1;
    struct memory_limit own = {.path_length = level.length};

    if (read_number(level, is_v1 ? "memory.limit_in_bytes" : "memory.max", &own.limit_bytes) &&
        own.limit_bytes < machine_bytes && covers_descendants(level) &&
        read_number(level, is_v1 ? "memory.usage_in_bytes" : "memory.current",
                    &own.charged_bytes) &&
        memory_limit_room(own) < memory_limit_room(*least) &&
        subtract_reclaimable(level, &own.charged_bytes) &&
        memory_limit_room(own) < memory_limit_room(*least))
        *least = own;
}

bool cgroup_read_limit(const struct cgroup_folder *folder, uint64_t machine_bytes,
                       struct memory_limit *limit)
{
    struct level level = {folder, strlen(folder->path)};
    struct memory_limit least = {0};

    do
        tighten(level, machine_bytes, &least);
    while (go_to_parent(&level));
    if (access(folder->path, F_OK) != 0)
        return false;
    *limit = least;
    return true;
}

bool cgroup_read_limit_hits(const struct cgroup_folder *folder, struct memory_limit limit,
                            uint64_t *count)
{
    struct level level = {folder, limit.path_length};
    char text[EVENTS_BYTES];

    if (folder->is_v1)
        return read_number(level, "memory.failcnt", count);
    return read_text(level, "memory.events", text, sizeof text) &&
           cgroup_parse_counter(text, "max", count);
}

/* A group of version 2 without the controller is accounted to its nearest ancestor with it. */
int cgroup_open_kills(const struct cgroup_folder *folder)
{
    const char *name = folder->is_v1 ? "memory.oom_control" : "memory.events";
    struct level level = {folder, strlen(folder->path)};
    char path[PATH_MAX];
    int fd;

    do
        fd = open(file_path(level, name, path), O_RDONLY | O_CLOEXEC);
    while (fd < 0 && !folder->is_v1 && go_to_parent(&level));
    return fd;
}

bool cgroup_reread_kills(int fd, uint64_t *count)
{
    char text[EVENTS_BYTES];
    ssize_t length = pread(fd, text, sizeof text - 1, 0);

    text[MAX(length, 0)] = '\0';
    return cgroup_parse_counter(text, "oom_kill", count);
}

bool cgroup_read_all_kills(uint64_t *count)
{
    AUTO_FREE byte_vec text = {0};

    return procfs_read_file("/proc/vmstat", &text) &&
           cgroup_parse_counter((const char *)text.items, "oom_kill", count);
}
