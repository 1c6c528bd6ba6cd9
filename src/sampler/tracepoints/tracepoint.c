#include "sampler/tracepoints/tracepoint.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/io.h"

int tracepoint_open_root(void)
{
    if (access("/sys/kernel/tracing/events", X_OK) == 0)
        return open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC);

    int context_fd = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);
    int fd = -1;

    if (context_fd >= 0 &&
        syscall(SYS_fsconfig, context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
        fd = (int)syscall(SYS_fsmount, context_fd, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    io_close(&context_fd);
    return fd;
}

static uint64_t number_after(const char *text, const char *label)
{
    const char *place = text ? strstr(text, label) : NULL;

    return place ? strtoull(place + strlen(label), NULL, 10) : 0;
}

/* A field's line reads "field:int fd;\toffset:32;\tsize:4;\tsigned:1;". */
bool tracepoint_find(struct tracepoint *point, int root_fd, const char *name,
                     const char *const *fields)
{
    char text[8192];
    char word[128];

    snprintf(word, sizeof word, "/proc/self/fd/%d/events/%s/format", root_fd, name);
    if (io_read_text(word, text, sizeof text) <= 0)
        return false;
    point->id = number_after(text, "\nID:");
    for (size_t i = 0; fields[i]; i++) {
        snprintf(word, sizeof word, " %s;\t", fields[i]);
        point->fields[i].offset = (uint32_t)number_after(strstr(text, word), "offset:");
        point->fields[i].size_bytes = (uint32_t)number_after(strstr(text, word), "size:");
        if (point->fields[i].size_bytes - 1 >= sizeof(uint64_t))
            return false;
    }
    return point->id != 0;
}

uint64_t tracepoint_read(const struct tracepoint *point, size_t field, const uint8_t *record,
                         size_t size_bytes)
{
    uint64_t value = 0;

    if ((size_t)point->fields[field].offset + point->fields[field].size_bytes <= size_bytes)
        memcpy(&value, record + point->fields[field].offset, point->fields[field].size_bytes);
    return value;
}
