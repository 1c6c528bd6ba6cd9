/* The OOM killer's victims, from the kernel's log. A zeroed one is closed. */
#ifndef DPROF_PROCFS_LIMITS_OOM_LOG_H
#define DPROF_PROCFS_LIMITS_OOM_LOG_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum oom_cause {
    OOM_UNKNOWN,
    OOM_GROUP,
    OOM_MACHINE,
};

struct oom_kill {
    pid_t pid;
    enum oom_cause cause;
    uint64_t limit_bytes; /* of the group; 0 if unknown */
};

struct oom_log {
    bool is_open;
    int fd;
    struct oom_kill next; /* what the records so far say of it */
};

/* Starts at the log's end. It stays closed if dprof may not read it, or has other pids than it. */
void oom_log_open(struct oom_log *log);
void oom_log_close(struct oom_log *log);
/* Takes a record of /dev/kmsg. Returns whether that completes a kill. */
bool oom_log_parse(struct oom_log *log, const char *record, struct oom_kill *kill);
/* Never blocks. */
bool oom_log_next(struct oom_log *log, struct oom_kill *kill);

#endif
