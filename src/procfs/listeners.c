#include "procfs/listeners.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "procfs/files.h"
#include "procfs/socket_table.h"

#define FRESH_NS (250 * NS_PER_MS)

static uint64_t key_of(const char *name)
{
    return hash_bytes(name, strlen(name));
}

/* Listeners come first, so the connections needn't be read. */
static bool add_listener(void *context, uint64_t inode, const char *name)
{
    struct listeners *listeners = context;

    (void)inode;
    if (strstr(name, "->"))
        return false;
    map_put(&listeners->names, key_of(name), true);
    return true;
}

static ino_t find_namespace(pid_t pid)
{
    struct stat status;

    return stat(PROCFS_PATH("%d/ns/net", pid), &status) == 0 ? status.st_ino : 0;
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
    socket_table_read(pid, "tcp", add_listener, listeners);
    socket_table_read(pid, "tcp6", add_listener, listeners);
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
