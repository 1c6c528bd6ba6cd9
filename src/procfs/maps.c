#include "procfs/maps.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/text.h"
#include "procfs/files.h"

enum {
    SHORT_READ_BYTES = 256, /* less than one mapping's part of smaps */
};

static bool parse_number(char **next, int base, char separator, uint64_t *value)
{
    char *start = *next;

    *value = strtoull(start, next, base);
    if (*next == start || (**next && **next != separator))
        return false;
    *next += **next != '\0';
    return true;
}

bool procfs_parse_maps_line(char *line, struct maps_line *parsed)
{
    uint64_t major;
    uint64_t minor;
    uint64_t inode;

    line[strcspn(line, "\n")] = '\0';
    if (!parse_number(&line, 16, '-', &parsed->start) ||
        !parse_number(&line, 16, ' ', &parsed->end) || strnlen(line, 5) < 5)
        return false;
    parsed->is_readable = line[0] == 'r';
    parsed->is_writable = line[1] == 'w';
    parsed->is_executable = line[2] == 'x';
    parsed->is_shared = line[3] == 's';
    line += 5;
    if (!parse_number(&line, 16, ' ', &parsed->file_offset) ||
        !parse_number(&line, 16, ':', &major) || !parse_number(&line, 16, ' ', &minor) ||
        !parse_number(&line, 10, ' ', &inode))
        return false;
    parsed->device = makedev((unsigned)major, (unsigned)minor);
    parsed->inode = inode;
    parsed->mapped_ns = 0;
    parsed->path = line + strspn(line, " ");
    return true;
}

bool procfs_read_maps(pid_t tid, void (*visit)(void *context, const struct maps_line *line),
                      void *context)
{
    struct procfs_lines lines = procfs_lines_open(PROCFS_PATH("%d/maps", tid));
    struct maps_line parsed;
    bool has_lines = false;

    for (; procfs_lines_next(&lines); has_lines = true)
        if (procfs_parse_maps_line(lines.line, &parsed))
            visit(context, &parsed);
    procfs_lines_close(&lines);
    return has_lines;
}

/* The kernel walks the pages of every mapping that a read reaches, so reads are kept short. */
bool procfs_is_first_mapping_locked(pid_t tid)
{
    struct procfs_lines lines = procfs_lines_open(PROCFS_PATH("%d/smaps", tid));
    char buffer[SHORT_READ_BYTES];
    bool has_flags = false;

    if (lines.file)
        setvbuf(lines.file, buffer, _IOFBF, sizeof buffer);
    while (!has_flags && procfs_lines_next(&lines))
        has_flags = text_starts_with(lines.line, "VmFlags:");

    bool is_locked = has_flags && strstr(lines.line, " lo ");

    procfs_lines_close(&lines);
    return is_locked;
}
