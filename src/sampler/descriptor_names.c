#include "sampler/descriptor_names.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    MAX_SOCKETS = 1 << 16,
    READ_COST_FACTOR = 200,
    /* Columns of the tables, from 0. */
    INET_LOCAL = 1,
    INET_REMOTE = 2,
    INET_INODE = 9,
    UNIX_INODE = 6,
};

#define READ_ALLOWANCE_NS (3 * NS_PER_S) /* lets the first few tables be read at once */
#define SOCKET_PREFIX "socket:["

/* The table has an address as 32-bit words in hexadecimal, each in the host's byte order. */
static char *format_address(const char *text)
{
    size_t digits = strcspn(text, ":");
    uint32_t words[4] = {0};
    char address[INET6_ADDRSTRLEN];

    if ((digits != 8 && digits != 32) || !text[digits])
        return memory_copy_text("?");
    for (size_t i = 0; i < digits / 8; i++) {
        char word[9] = {0};

        words[i] = (uint32_t)strtoul(memcpy(word, text + 8 * i, 8), NULL, 16);
    }
    inet_ntop(digits == 8 ? AF_INET : AF_INET6, words, address, sizeof address);
    return memory_format(digits == 8 ? "%s:%lu" : "[%s]:%lu", address,
                         strtoul(text + digits + 1, NULL, 16));
}

/* Returns what follows the columns, or NULL if there are fewer. */
static char *split_columns(char *line, const char **columns, size_t count)
{
    line[strcspn(line, "\n")] = '\0';
    for (size_t i = 0; i < count; i++) {
        line += strspn(line, " ");
        if (!*line)
            return NULL;
        columns[i] = line;
        line += strcspn(line, " ");
        if (*line)
            *line++ = '\0';
    }
    return line;
}

char *descriptor_names_parse_socket(const char *table, char *line, uint64_t *inode)
{
    bool is_unix = !strcmp(table, "unix");
    size_t last = is_unix ? UNIX_INODE : INET_INODE;
    const char *columns[INET_INODE + 1];
    const char *rest = split_columns(line, columns, last + 1);

    *inode = rest ? strtoull(columns[last], NULL, 10) : 0;
    if (!*inode)
        return NULL;
    if (is_unix)
        return *rest ? memory_format("unix %s", rest) : memory_format("unix:[%s]", columns[last]);

    char *local = format_address(columns[INET_LOCAL]);
    char *remote = format_address(columns[INET_REMOTE]);
    char *name = text_ends_with(remote, ":0")
                     ? memory_format("%.3s %s", table, local)
                     : memory_format("%.3s %s -> %s", table, local, remote);

    free(local);
    free(remote);
    return name;
}

static void read_table(struct descriptor_names *names, pid_t tid, const char *table)
{
    char *path = memory_format("/proc/%d/net/%s", tid, table);
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;

    while (file && names->sockets.count < MAX_SOCKETS && getline(&line, &capacity, file) > 0) {
        uint64_t inode;
        char *name = descriptor_names_parse_socket(table, line, &inode);

        if (name)
            map_put(&names->sockets, inode, string_pool_intern(&names->names, name));
        free(name);
    }
    if (file)
        fclose(file);
    free(line);
    free(path);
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
    read_table(names, tid, table);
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

        descriptor->is_vague = table && !try_table(names, tid, table);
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
    char link[48];

    snprintf(link, sizeof link, "/proc/%d/fd/%d", tid, fd);

    ssize_t length = readlink(link, descriptor->name, sizeof descriptor->name - 1);

    descriptor->name[MAX(length, 0)] = '\0';
    descriptor->is_event = text_starts_with(descriptor->name, "anon_inode:");
    descriptor->is_listening = descriptor->is_vague = false;
    if (text_starts_with(descriptor->name, SOCKET_PREFIX))
        name_socket(names, tid, link, descriptor);
    return length > 0;
}

void descriptor_names_free(struct descriptor_names *names)
{
    map_free(&names->sockets);
    string_pool_free(&names->names);
}
