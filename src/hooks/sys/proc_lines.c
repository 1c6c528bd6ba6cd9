#include "hooks/sys/proc_lines.h"

#include <fcntl.h>

#include "hooks/sys/kernel.h"

enum {
    READ_BYTES = 1024,
    LINE_BYTES = 64,
};

static __thread uint32_t read_bytes;

bool proc_lines_read(const char *path, void (*visit)(void *context, const char *line),
                     void *context)
{
    long fd = KERNEL_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_CLOEXEC);
    char bytes[READ_BYTES] = "";
    char line[LINE_BYTES];
    size_t length = 0;
    long count;

    if (fd < 0)
        return false;
    while ((count = KERNEL_CALL(SYS_read, fd, (long)bytes, sizeof bytes)) > 0) {
        read_bytes += (uint32_t)count;
        for (long i = 0; i < count; i++) {
            if (bytes[i] == '\n') {
                line[length] = '\0';
                visit(context, line);
                length = 0;
            } else if (length < sizeof line - 1) {
                line[length++] = bytes[i];
            }
        }
    }
    KERNEL_CALL(SYS_close, fd);
    return count == 0;
}

uint32_t proc_lines_take_read_bytes(void)
{
    uint32_t count = read_bytes;

    read_bytes = 0;
    return count;
}
