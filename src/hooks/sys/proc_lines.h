/* Reads a file of /proc, with little stack and no allocation. */
#ifndef DPROF_HOOKS_SYS_PROC_LINES_H
#define DPROF_HOOKS_SYS_PROC_LINES_H

#include <stdbool.h>
#include <stdint.h>

/* `visit` gets the start of each line. Returns false if the file can't be read. */
bool proc_lines_read(const char *path, void (*visit)(void *context, const char *line),
                     void *context);
/* How many bytes that has read since the last call. They aren't the program's I/O. */
uint32_t proc_lines_take_read_bytes(void);

#endif
