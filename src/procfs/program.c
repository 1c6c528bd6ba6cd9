#include "procfs/program.h"

#include "base/os/io.h"
#include "procfs/files.h"

size_t procfs_count_arguments(pid_t pid)
{
    AUTO_FREE byte_vec arguments = {0};
    size_t count = 0;

    procfs_read_file(PROCFS_PATH("%d/cmdline", pid), &arguments);
    for (size_t i = 0; i < arguments.count; i++)
        count += !arguments.items[i];
    return count;
}

char *procfs_read_command(pid_t tid)
{
    char text[4096];
    ssize_t length = io_read_text(PROCFS_PATH("%d/cmdline", tid), text, sizeof text);

    while (length > 0 && (!text[length - 1] || text[length - 1] == ' '))
        text[--length] = '\0';
    for (ssize_t i = 0; i < length; i++)
        if (!text[i])
            text[i] = ' ';
    return length > 0 ? memory_copy_text(text) : NULL;
}

void procfs_read_auxiliary(pid_t tid, bool is_compat, uint64_t *values, size_t count)
{
    size_t word_bytes = is_compat ? sizeof(uint32_t) : sizeof(uint64_t);
    char bytes[1024];
    ssize_t size_bytes = io_read_text(PROCFS_PATH("%d/auxv", tid), bytes, sizeof bytes);

    memset(values, 0, count * sizeof *values);
    for (size_t at = 0; (ssize_t)(at + 2 * word_bytes) <= size_bytes; at += 2 * word_bytes) {
        uint64_t type = 0;

        memcpy(&type, bytes + at, word_bytes);
        if (type < count)
            memcpy(&values[type], bytes + at + word_bytes, word_bytes);
    }
}
