#include "procfs/task.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/os/io.h"
#include "base/units.h"
#include "procfs/files.h"

enum {
    /* Positions in a stat line, from 1, and the kernel's task flags. */
    STAT_PARENT = 4,
    STAT_SESSION = 6,
    STAT_TERMINAL = 7,
    STAT_FLAGS = 9,
    STAT_CHILDREN_FAULTS = 11,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_CHILDREN_USER_TIME = 16,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_PRIORITY = 18,
    STAT_START = 22,
    STAT_RESIDENT = 24,
    STAT_CODE = 26,
    STAT_STACK = 28,
    STAT_SIGNALS = 31,
    STAT_CPU = 39,
    STAT_EXIT_STATUS = 52,
    FLAG_EXITING = 0x4,
    FLAG_SIGNALLED = 0x400,
    FLAG_KERNEL_THREAD = 0x200000,
};

static uint64_t ticks_to_ns(uint64_t ticks)
{
    return ticks * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* The name may hold any byte, brackets and spaces too, so it ends at the last bracket. */
bool procfs_parse_stat(const char *text, struct task_stat *stat)
{
    const char *open = strchr(text, '(');
    const char *close = strrchr(text, ')');
    uint64_t fields[STAT_EXIT_STATUS + 1] = {0};

    if (!open || !close || close < open || close[1] != ' ' || !close[2])
        return false;

    const char *next = close + 3;

    for (size_t i = STAT_PARENT; i <= STAT_EXIT_STATUS; i++) {
        char *end;

        fields[i] = strtoull(next, &end, 10);
        if (end == next && i <= STAT_START)
            return false;
        next = end;
    }
    *stat = (struct task_stat){
        .state = close[2],
        .parent = (pid_t)fields[STAT_PARENT],
        .session = (pid_t)fields[STAT_SESSION],
        .has_terminal = fields[STAT_TERMINAL] != 0,
        .layout =
            fields[STAT_STACK] ? hash_mix(hash_mix(0, fields[STAT_CODE]), fields[STAT_STACK]) : 0,
        .priority = (int)fields[STAT_PRIORITY],
        .cpu = (int)fields[STAT_CPU],
        .is_exiting = (fields[STAT_FLAGS] & FLAG_EXITING) || close[2] == 'Z' || close[2] == 'X',
        .is_killed =
            (fields[STAT_FLAGS] & FLAG_SIGNALLED) || (fields[STAT_SIGNALS] >> (SIGKILL - 1) & 1),
        .is_kernel_thread = (fields[STAT_FLAGS] & FLAG_KERNEL_THREAD) != 0,
        .exit_status = (int)fields[STAT_EXIT_STATUS],
        .resident_bytes = fields[STAT_RESIDENT] * (uint64_t)getpagesize(),
        .start_boot_ns = ticks_to_ns(fields[STAT_START]),
        .user_ns = ticks_to_ns(fields[STAT_USER_TIME]),
        .system_ns = ticks_to_ns(fields[STAT_SYSTEM_TIME]),
        .reaped_faults = fields[STAT_CHILDREN_FAULTS],
        .children_system_ns = ticks_to_ns(fields[STAT_CHILDREN_SYSTEM_TIME]),
        .children_ns =
            ticks_to_ns(fields[STAT_CHILDREN_USER_TIME] + fields[STAT_CHILDREN_SYSTEM_TIME]),
    };
    memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof stat->name - 1));
    return true;
}

static bool read_task_file(pid_t pid, pid_t tid, const char *name, char *text, size_t size_bytes)
{
    return io_read_text(PROCFS_PATH("%d/task/%d/%s", pid, tid, name), text, size_bytes) > 0;
}

bool procfs_read_stat(pid_t pid, pid_t tid, struct task_stat *stat)
{
    char text[1024];

    return read_task_file(pid, tid, "stat", text, sizeof text) && procfs_parse_stat(text, stat);
}

bool procfs_read_process_stat(pid_t pid, struct task_stat *stat)
{
    char text[1024];

    return io_read_text(PROCFS_PATH("%d/stat", pid), text, sizeof text) > 0 &&
           procfs_parse_stat(text, stat);
}

bool procfs_is_alive(pid_t pid, pid_t tid)
{
    struct task_stat stat;

    return procfs_read_stat(pid, tid, &stat) && !stat.is_exiting;
}

static long status_number(const char *text, const char *key, size_t column)
{
    char *next = strstr(text, key);
    long value = 0;

    if (!next)
        return 0;
    next += strlen(key);
    for (size_t i = 0; i <= column; i++)
        value = strtol(next, &next, 10);
    return value;
}

static uint64_t status_bits(const char *text, const char *key)
{
    const char *line = strstr(text, key);

    return line ? strtoull(line + strlen(key), NULL, 16) : 0;
}

/* The line has an id for each namespace, from dprof's inwards. */
static pid_t status_innermost_id(const char *text, const char *key)
{
    pid_t id = 0;

    for (size_t column = 0; status_number(text, key, column); column++)
        id = (pid_t)status_number(text, key, column);
    return id;
}

void procfs_parse_status(const char *text, struct task_status *status)
{
    *status = (struct task_status){
        .pid = (pid_t)status_number(text, "\nTgid:", 0),
        .parent = (pid_t)status_number(text, "\nPPid:", 0),
        .tracer = (pid_t)status_number(text, "\nTracerPid:", 0),
        .group = (gid_t)status_number(text, "\nGid:", 1),
        .has_seccomp_filter = status_number(text, "\nSeccomp:", 0) != 0,
        .filter_count = (uint32_t)status_number(text, "\nSeccomp_filters:", 0),
        .has_no_new_privileges = status_number(text, "\nNoNewPrivs:", 0) != 0,
        .pending_signals = status_bits(text, "\nSigPnd:") | status_bits(text, "\nShdPnd:"),
        .blocked_signals = status_bits(text, "\nSigBlk:"),
        .ignored_signals = status_bits(text, "\nSigIgn:"),
        .caught_signals = status_bits(text, "\nSigCgt:"),
        .voluntary_switches = (uint64_t)status_number(text, "\nvoluntary_ctxt_switches:", 0),
        .preemptions = (uint64_t)status_number(text, "\nnonvoluntary_ctxt_switches:", 0),
        .inner_ids = {status_innermost_id(text, "\nNStgid:"),
                      status_innermost_id(text, "\nNSpid:")},
        .capabilities = status_bits(text, "\nCapEff:"),
        .mapped_bytes = (uint64_t)status_number(text, "\nVmSize:", 0) * 1024,
        .locked_bytes = (uint64_t)status_number(text, "\nVmLck:", 0) * 1024,
    };
    for (size_t i = 0; i < ARRAY_COUNT(status->users); i++)
        status->users[i] = (uid_t)status_number(text, "\nUid:", i);
}

/* Its list of groups can be of any length, and comes before most of the rest. */
bool procfs_read_status(pid_t tid, struct task_status *status)
{
    AUTO_FREE byte_vec text = {0};
    bool is_read = procfs_read_file(PROCFS_PATH("%d/task/%d/status", tid, tid), &text);

    if (is_read)
        procfs_parse_status((const char *)text.items, status);
    return is_read;
}

bool procfs_has_seccomp_filter(pid_t tid)
{
    struct task_status status;

    return procfs_read_status(tid, &status) && status.has_seccomp_filter;
}

static bool parse_run_time(const char *text, struct run_time *time)
{
    char *rest;

    time->run_ns = strtoull(text, &rest, 10);
    time->wait_ns = strtoull(rest, &rest, 10);
    time->timeslices = strtoull(rest, NULL, 10);
    return time->timeslices != 0;
}

int procfs_open_task_file(pid_t pid, pid_t tid, enum task_file file)
{
    static const char *const names[] = {
        [TASK_RUN_TIME] = "schedstat", [TASK_STAT] = "stat", [TASK_CALL] = "syscall"};

    return open(PROCFS_PATH("%d/task/%d/%s", pid, tid, names[file]), O_RDONLY | O_CLOEXEC);
}

static bool reread(int fd, char *text, size_t size_bytes)
{
    ssize_t length = fd ? pread(fd, text, size_bytes - 1, 0) : 0;

    text[MAX(length, 0)] = '\0';
    return length > 0;
}

bool procfs_reread_run_time(int fd, struct run_time *time)
{
    char text[128];

    return reread(fd, text, sizeof text) && parse_run_time(text, time);
}

bool procfs_reread_stat(int fd, struct task_stat *stat)
{
    char text[1024];

    return reread(fd, text, sizeof text) && procfs_parse_stat(text, stat);
}

enum call_reading procfs_reread_call(int fd, struct blocked_call *call)
{
    char text[256];

    return reread(fd, text, sizeof text) ? procfs_parse_call(text, call) : CALL_HIDDEN;
}

enum call_reading procfs_parse_call(const char *text, struct blocked_call *call)
{
    char *next;

    *call = (struct blocked_call){.number = strtol(text, &next, 10)};
    if (next == text)
        return CALL_RUNNING;
    for (size_t i = 0; call->number >= 0 && i < PROCFS_CALL_ARGUMENTS; i++)
        call->arguments[i] = strtoull(next, &next, 16);
    call->sp = strtoull(next, &next, 16);
    call->pc = strtoull(next, NULL, 16);
    return CALL_BLOCKED;
}

enum call_reading procfs_read_call(pid_t pid, pid_t tid, struct blocked_call *call)
{
    char text[256];

    return read_task_file(pid, tid, "syscall", text, sizeof text) ? procfs_parse_call(text, call)
                                                                  : CALL_HIDDEN;
}

/* A kernel without scheduler statistics has only the coarser figure in stat. */
bool procfs_read_run_time(pid_t pid, pid_t tid, struct run_time *time)
{
    char text[128];
    struct task_stat stat;
    struct run_time parsed;

    if (read_task_file(pid, tid, "schedstat", text, sizeof text) && parse_run_time(text, &parsed)) {
        *time = parsed;
        return true;
    }
    if (!procfs_read_stat(pid, tid, &stat))
        return false;
    *time = (struct run_time){.run_ns = stat.user_ns + stat.system_ns};
    return true;
}

/* The figure is in milliseconds, with six decimals. */
bool procfs_read_last_run(pid_t pid, pid_t tid, uint64_t *clock_ns)
{
    char text[512];
    const char *line = read_task_file(pid, tid, "sched", text, sizeof text)
                           ? strstr(text, "\nse.exec_start ")
                           : NULL;
    char *next = line ? strchr(line, ':') : NULL;

    if (!next)
        return false;
    *clock_ns = strtoull(next + 1, &next, 10) * NS_PER_MS;
    *clock_ns += *next == '.' ? strtoull(next + 1, NULL, 10) : 0;
    return *clock_ns != 0;
}

uint64_t procfs_read_limit(pid_t tid, const char *name)
{
    char text[2048];
    char *line = read_task_file(tid, tid, "limits", text, sizeof text) ? strstr(text, name) : NULL;
    char *end = NULL;
    uint64_t limit = line ? strtoull(line + strlen(name), &end, 10) : 0;

    return line && end != line + strlen(name) ? limit : UINT64_MAX;
}

bool procfs_read_wait_channel(pid_t pid, pid_t tid, char *name, size_t size_bytes)
{
    return read_task_file(pid, tid, "wchan", name, size_bytes) && name[0] != '0';
}

bool procfs_has_children(pid_t pid, pid_t tid)
{
    char text[2];

    return read_task_file(pid, tid, "children", text, sizeof text);
}

bool procfs_shares_control_group(pid_t pid, pid_t other)
{
    char text[4096] = "";
    char other_text[sizeof text] = "";

    read_task_file(pid, pid, "cgroup", text, sizeof text);
    read_task_file(other, other, "cgroup", other_text, sizeof other_text);
    return !strcmp(text, other_text);
}

static void list_ids(const char *path, pid_vec *ids)
{
    DIR *folder = opendir(path);
    uint64_t id;

    ids->count = 0;
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (units_parse_count(entry->d_name, INT32_MAX, &id))
            vec_push(ids, (pid_t)id);
    closedir(folder);
}

void procfs_list_threads(pid_t pid, pid_vec *ids)
{
    list_ids(PROCFS_PATH("%d/task", pid), ids);
}

void procfs_list_children(pid_t pid, pid_t tid, pid_vec *ids)
{
    AUTO_FREE byte_vec text = {0};

    procfs_read_file(PROCFS_PATH("%d/task/%d/children", pid, tid), &text);

    char *next = (char *)text.items;

    ids->count = 0;
    for (pid_t id; (id = (pid_t)strtol(next, &next, 10));)
        vec_push(ids, id);
}

void procfs_list_processes(pid_vec *ids)
{
    list_ids("/proc", ids);
}
