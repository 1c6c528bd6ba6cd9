#include "procfs/socket_table.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "procfs/files.h"

enum {
    /* Columns of the tables, from 0. */
    INET_LOCAL = 1,
    INET_REMOTE = 2,
    INET_INODE = 9,
    UNIX_TYPE = 4,
    UNIX_INODE = 6,
};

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

char *socket_table_parse_line(const char *table, char *line, uint64_t *inode)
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

    AUTO_FREE char *local = format_address(columns[INET_LOCAL]);
    AUTO_FREE char *remote = format_address(columns[INET_REMOTE]);
    return text_ends_with(remote, ":0") ? memory_format("%.3s %s", table, local)
                                        : memory_format("%.3s %s -> %s", table, local, remote);
}

void socket_table_read(pid_t tid, const char *table,
                       bool (*visit)(void *context, uint64_t inode, const char *name),
                       void *context)
{
    struct procfs_lines lines = procfs_lines_open(PROCFS_PATH("%d/net/%s", tid, table));

    for (bool goes_on = true; goes_on && procfs_lines_next(&lines);) {
        uint64_t inode;
        AUTO_FREE char *name = socket_table_parse_line(table, lines.line, &inode);

        goes_on = !name || visit(context, inode, name);
    }
    procfs_lines_close(&lines);
}

bool socket_table_is_unix_stream(pid_t tid, uint64_t inode)
{
    struct procfs_lines lines = procfs_lines_open(PROCFS_PATH("%d/net/unix", tid));
    const char *columns[UNIX_INODE + 1];
    bool is_stream = false;

    while (inode && !is_stream && procfs_lines_next(&lines))
        is_stream = split_columns(lines.line, columns, ARRAY_COUNT(columns)) &&
                    strtoull(columns[UNIX_INODE], NULL, 10) == inode &&
                    strtoul(columns[UNIX_TYPE], NULL, 16) == SOCK_STREAM;
    procfs_lines_close(&lines);
    return is_stream;
}
