#include "procfs/descriptor_names.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "procfs/files.h"
#include "procfs/socket_table.h"

enum {
    MAX_SOCKETS = 1 << 16,
    READ_COST_FACTOR = 200,
};

#define READ_ALLOWANCE_NS (3 * NS_PER_S) /* lets the first few tables be read at once */
#define SOCKET_PREFIX "socket:["

static bool add_socket(void *context, uint64_t inode, const char *name)
{
    struct descriptor_names *names = context;

    if (names->sockets.count >= MAX_SOCKETS)
        return false;
    map_put(&names->sockets, inode, string_pool_intern(&names->names, name));
    return true;
}

static const char *table_of(const char *protocol)
{
    static const char *const tables[][2] = {
        {"TCPv6", "tcp6"}, {"TCP", "tcp"}, {"UDPv6", "udp6"}, {"UDP", "udp"}, {"UNIX", "unix"}};

    for (size_t i = 0; i < ARRAY_COUNT(tables); i++)
        if (text_starts_with(protocol, tables[i][0]))
            return tables[i][1];
    return NULL;
}

/* The kernel walks every socket of the protocol for a table, so tables are read only as often as
 * keeps the cost near 0.5% of a core. Returns whether it was read. */
static bool try_table(struct descriptor_names *names, pid_t tid, const char *table)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t next_ns = MAX(names->next_read_ns, now_ns);

    if (next_ns > now_ns + READ_ALLOWANCE_NS)
        return false;
    if (string_pool_count(&names->names) > MAX_SOCKETS / 2)
        descriptor_names_free(names);
    socket_table_read(tid, table, add_socket, names);
    names->next_read_ns =
        next_ns + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * READ_COST_FACTOR;
    return true;
}

static void name_socket(struct descriptor_names *names, pid_t tid, const char *link,
                        struct descriptor *descriptor)
{
    uint64_t inode = strtoull(descriptor->name + strlen(SOCKET_PREFIX), NULL, 10);
    char protocol[32] = {0};

    if (!map_get(&names->sockets, inode)) {
        getxattr(link, "system.sockprotoname", protocol, sizeof protocol - 1);

        const char *table = table_of(protocol);

        descriptor->is_provisional = table && !try_table(names, tid, table);
        for (char *letter = protocol; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
    }

    uint32_t id = (uint32_t)map_get(&names->sockets, inode);

    if (id)
        snprintf(descriptor->name, sizeof descriptor->name, "%s",
                 string_pool_text(&names->names, id));
    else
        snprintf(descriptor->name, sizeof descriptor->name, "%s%ssocket", protocol,
                 *protocol ? " " : "");
    descriptor->is_listening =
        id && text_starts_with(descriptor->name, "tcp") && !strstr(descriptor->name, "->");
}

bool descriptor_names_find(struct descriptor_names *names, pid_t tid, int fd,
                           struct descriptor *descriptor)
{
    const char *link = PROCFS_PATH("%d/fd/%d", tid, fd);
    ssize_t length = readlink(link, descriptor->name, sizeof descriptor->name - 1);

    descriptor->name[MAX(length, 0)] = '\0';
    descriptor->is_event = text_starts_with(descriptor->name, "anon_inode:");
    descriptor->is_listening = descriptor->is_provisional = false;
    if (text_starts_with(descriptor->name, SOCKET_PREFIX))
        name_socket(names, tid, link, descriptor);
    return length > 0;
}

void descriptor_names_free(struct descriptor_names *names)
{
    map_free(&names->sockets);
    string_pool_free(&names->names);
}
