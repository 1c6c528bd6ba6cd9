/* The sockets in /proc/PID/net, named by their addresses. A table is "tcp", "udp6", "unix" and so
 * on. */
#ifndef DPROF_PROCFS_SOCKET_TABLE_H
#define DPROF_PROCFS_SOCKET_TABLE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Visits each socket for as long as that returns true. */
void socket_table_read(pid_t tid, const char *table,
                       bool (*visit)(void *context, uint64_t inode, const char *name),
                       void *context);
bool socket_table_is_unix_stream(pid_t tid, uint64_t inode);
/* Returns a name, which the caller frees, or NULL. */
char *socket_table_parse_line(const char *table, char *line, uint64_t *inode);

#endif
