#include "sampler/listeners.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "sampler/descriptor_names.h"

#define FRESH_NS (250 * NS_PER_MS)

static uint64_t key_of(const char *name)
{
    return hash_bytes(name, strlen(name));
}

/* Listeners come first, so the connections needn't be read. */
static void read_table(struct listeners *listeners, pid_t pid, const char *table)
{
    char *path = memory_format("/proc/%d/net/%s", pid, table);
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool is_connection = false;

    while (file && !is_connection && getline(&line, &capacity, file) > 0) {
        uint64_t inode;
        char *name = descriptor_names_parse_socket(table, line, &inode);

        is_connection = name && strstr(name, "->");
        if (name && !is_connection)
            map_put(&listeners->names, key_of(name), true);
        free(name);
    }
    if (file)
        fclose(file);
    free(line);
    free(path);
}

static ino_t find_namespace(pid_t pid)
{
    char path[48];
    struct stat status;

    snprintf(path, sizeof path, "/proc/%d/ns/net", pid);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static void refresh(struct listeners *listeners, pid_t pid)
{
    ino_t inode = find_namespace(pid);

    if (!inode && !listeners->read_ns)
        inode = find_namespace(pid = getpid());
    if (!inode ||
        (inode == listeners->namespace_inode && clock_now_ns() < listeners->read_ns + FRESH_NS))
        return;
    listeners_free(listeners);
    read_table(listeners, pid, "tcp");
    read_table(listeners, pid, "tcp6");
    listeners->namespace_inode = inode;
    listeners->read_ns = clock_now_ns();
}

char *listeners_find(struct listeners *listeners, pid_t pid, const char *local_name)
{
    const char *port = strrchr(local_name, ':');

    if (!port || !text_starts_with(local_name, "tcp "))
        return NULL;
    refresh(listeners, pid);
    if (map_get(&listeners->names, key_of(local_name)))
        return memory_copy_text(local_name);

    char *any = memory_format("tcp %s%s", strchr(local_name, '[') ? "[::]" : "0.0.0.0", port);

    if (map_get(&listeners->names, key_of(any)))
        return any;
    free(any);
    return NULL;
}

void listeners_free(struct listeners *listeners)
{
    map_free(&listeners->names);
}
