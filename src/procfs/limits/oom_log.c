#include "procfs/limits/oom_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "procfs/system.h"

enum {
    RECORD_BYTES = 8192,
    MAX_RECORDS = 10000, /* at a time, in case the log is flooded */
    LEVEL_COUNT = 8,     /* a higher priority has a facility, and so isn't the kernel's */
};

/* Some containers have the console or /dev/null under this name. */
void oom_log_open(struct oom_log *log)
{
    struct stat status;

    if (!procfs_has_kernel_ids() || stat("/dev/kmsg", &status) != 0 ||
        status.st_rdev != makedev(1, 11))
        return;
    log->fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    log->is_open = log->fd >= 0;
    if (log->is_open && lseek(log->fd, 0, SEEK_END) < 0)
        oom_log_close(log);
}

void oom_log_close(struct oom_log *log)
{
    if (log->is_open)
        close(log->fd);
    *log = (struct oom_log){0};
}

static bool skip(const char **text, const char *start)
{
    bool is_there = !strncmp(*text, start, strlen(start));

    *text += is_there ? strlen(start) : 0;
    return is_there;
}

/* A process's name can be any text, so only the start of a message counts. Before Linux 5.1, the
 * cause and the victim are in separate records. */
bool oom_log_parse(struct oom_log *log, const char *record, struct oom_kill *kill)
{
    const char *text = strchr(record, ';');

    if (!text || strtoul(record, NULL, 10) >= LEVEL_COUNT)
        return false;
    text++;
    if (skip(&text, "memory: usage ")) {
        text += strspn(text, "0123456789");
        log->next.limit_bytes = skip(&text, "kB, limit ") ? strtoull(text, NULL, 10) * 1024 : 0;
        return false;
    }
    if (skip(&text, "Memory cgroup out of memory: "))
        log->next.cause = OOM_GROUP;
    else if (skip(&text, "Out of memory: ") ||
             skip(&text, "Out of memory (oom_kill_allocating_task): "))
        log->next = (struct oom_kill){.cause = OOM_MACHINE};
    if (!skip(&text, "Killed process "))
        return false;
    *kill = log->next;
    kill->pid = (pid_t)strtol(text, NULL, 10);
    log->next = (struct oom_kill){0};
    return true;
}

bool oom_log_next(struct oom_log *log, struct oom_kill *kill)
{
    char record[RECORD_BYTES];

    for (size_t i = 0; log->is_open && i < MAX_RECORDS; i++) {
        ssize_t length = read(log->fd, record, sizeof record - 1);

        if (length < 0 && errno == EPIPE) { /* some were overwritten */
            log->next = (struct oom_kill){0};
            continue;
        }
        if (length <= 0)
            break;
        record[length] = '\0';
        if (oom_log_parse(log, record, kill))
            return true;
    }
    return false;
}
