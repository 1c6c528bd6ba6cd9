#include "procfs/system.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "procfs/files.h"

enum {
    CPU_TIME_FIELDS = 8,
};

pid_t procfs_last_id(void)
{
    char text[128];
    const char *last =
        io_read_text("/proc/loadavg", text, sizeof text) > 0 ? strrchr(text, ' ') : NULL;

    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

/* The file is about the namespace of the process's children, which need not be its own. */
int64_t procfs_read_clock_offset(void)
{
    struct stat own;
    struct stat described;
    char text[256];

    if (stat("/proc/self/ns/time", &own) != 0 ||
        stat("/proc/self/ns/time_for_children", &described) != 0 ||
        own.st_ino != described.st_ino ||
        io_read_text("/proc/self/timens_offsets", text, sizeof text) <= 0)
        return 0;

    char *next = strstr(text, "monotonic");

    if (!next)
        return 0;

    int64_t seconds = strtol(next + strlen("monotonic"), &next, 10);

    return seconds * (int64_t)NS_PER_S + strtol(next, NULL, 10);
}

/* The last field that is read is the stolen time. Those after it are parts of earlier ones. */
struct cpu_ticks procfs_read_cpu_ticks(void)
{
    char text[256];
    char *next = io_read_text("/proc/stat", text, sizeof text) > 0 ? strchr(text, ' ') : NULL;
    struct cpu_ticks ticks = {0};

    for (int i = 0; next && i < CPU_TIME_FIELDS; i++) {
        ticks.stolen = strtoull(next, &next, 10);
        ticks.all += ticks.stolen;
    }
    return ticks;
}

bool procfs_read_setting(const char *name, long *value)
{
    char text[32];
    char *end;

    if (io_read_text(PROCFS_PATH("sys/%s", name), text, sizeof text) <= 0)
        return false;
    *value = strtol(text, &end, 10);
    return end != text;
}

/* That namespace has a fixed inode. A kernel without namespaces has no such file. */
bool procfs_has_kernel_ids(void)
{
    struct stat status;

    return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == 0xeffffffcU;
}
