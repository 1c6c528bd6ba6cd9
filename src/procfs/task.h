/* The state of processes and threads, from /proc. Each function fails if its process or thread is
 * gone or hidden. */
#ifndef DPROF_PROCFS_TASK_H
#define DPROF_PROCFS_TASK_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/vec.h"

enum {
    PROCFS_NAME_BYTES = 16,
};

typedef VEC(pid_t) pid_vec;

#define PROCFS_TICK_NS UINT64_C(10000000) /* the step of the times in a stat line */

struct task_stat {
    char name[PROCFS_NAME_BYTES];
    char state; /* 'R', 'S', 'Z' and so on */
    pid_t parent;
    pid_t session;
    bool has_terminal;
    uint64_t layout; /* a hash of where its code and stack lie; 0 if those are gone or hidden */
    int priority;    /* as top shows it: 20 plus the nice value, or below 0 for real time */
    int cpu;         /* on which it ran last */
    bool is_exiting; /* or dead already */
    bool is_killed;  /* by a signal, or by the end of its process */
    bool is_kernel_thread;
    int exit_status; /* as from waitpid, if it is exiting; 0 if that is hidden */
    uint64_t resident_bytes;
    uint64_t start_boot_ns; /* on CLOCK_BOOTTIME, rounded down to a clock tick */
    uint64_t user_ns;       /* in whole clock ticks, as is the next */
    uint64_t system_ns;
    uint64_t children_ns;        /* used by the children that the process has reaped */
    uint64_t children_system_ns; /* the part of that in the kernel */
    uint64_t reaped_faults;      /* their minor page faults, of which each child has some */
};

struct run_time {
    uint64_t run_ns;     /* on a CPU, in user and kernel mode */
    uint64_t wait_ns;    /* for a CPU; a wait counts once it is over */
    uint64_t timeslices; /* 0 if the kernel keeps no scheduler statistics */
};

struct task_ids {
    pid_t pid;
    pid_t tid;
};

struct task_status {
    pid_t pid; /* of the process that the task belongs to */
    pid_t parent;
    pid_t tracer;
    uid_t users[3]; /* real, effective, saved */
    gid_t group;    /* effective */
    bool has_seccomp_filter;
    uint32_t filter_count; /* 0 in strict mode, and before Linux 5.9 */
    bool has_no_new_privileges;
    /* A bit for each, from signal 1 on: */
    uint64_t pending_signals; /* for the thread or its process */
    uint64_t blocked_signals;
    uint64_t ignored_signals;
    uint64_t caught_signals;

    uint64_t voluntary_switches;
    uint64_t preemptions;
    struct task_ids inner_ids; /* in its own PID namespace */
    uint64_t capabilities;     /* the effective ones, a bit for each */
    uint64_t mapped_bytes;
    uint64_t locked_bytes;
};

enum {
    PROCFS_CALL_ARGUMENTS = 6,
};

/* Where a thread that is not running left user mode. */
struct blocked_call {
    long number; /* -1 outside a system call, as in a page fault */
    uint64_t arguments[PROCFS_CALL_ARGUMENTS];
    uint64_t sp;
    uint64_t pc;
};

enum call_reading {
    CALL_BLOCKED,
    CALL_RUNNING,
    CALL_HIDDEN, /* errno holds the cause */
};

enum task_file {
    TASK_RUN_TIME,
    TASK_STAT,
    TASK_CALL,
    TASK_FILE_COUNT,
};

void procfs_parse_status(const char *text, struct task_status *status);
bool procfs_parse_stat(const char *text, struct task_stat *stat);

bool procfs_read_stat(pid_t pid, pid_t tid, struct task_stat *stat);
/* The same with the times of all its threads, living and dead. */
bool procfs_read_process_stat(pid_t pid, struct task_stat *stat);
/* A thread runs no more of its program, and loses its mappings, well before it is a zombie. */
bool procfs_is_alive(pid_t pid, pid_t tid);
bool procfs_read_status(pid_t tid, struct task_status *status);
bool procfs_read_run_time(pid_t pid, pid_t tid, struct run_time *time);
/* When it last ran, by the scheduler's clock of that CPU. Not every kernel tells. */
bool procfs_read_last_run(pid_t pid, pid_t tid, uint64_t *clock_ns);
/* The soft limit that /proc names so after "Max", or UINT64_MAX for none. */
uint64_t procfs_read_limit(pid_t tid, const char *name);
bool procfs_has_seccomp_filter(pid_t tid);
/* The kernel function in which it is blocked. Fails if it runs, or the kernel doesn't say. */
bool procfs_read_wait_channel(pid_t pid, pid_t tid, char *name, size_t size_bytes);
bool procfs_has_children(pid_t pid, pid_t tid);
/* For reading often: a descriptor, or -1, and readings through it. Those fail if it is 0. */
int procfs_open_task_file(pid_t pid, pid_t tid, enum task_file file);
bool procfs_reread_run_time(int fd, struct run_time *time);
bool procfs_reread_stat(int fd, struct task_stat *stat);
enum call_reading procfs_reread_call(int fd, struct blocked_call *call);
enum call_reading procfs_parse_call(const char *text, struct blocked_call *call);
/* It takes the same permission as ptrace, and doesn't disturb the thread. */
enum call_reading procfs_read_call(pid_t pid, pid_t tid, struct blocked_call *call);
bool procfs_shares_control_group(pid_t pid, pid_t other);

/* These replace the contents of `ids`. */
void procfs_list_children(pid_t pid, pid_t tid, pid_vec *ids);
void procfs_list_threads(pid_t pid, pid_vec *ids);
void procfs_list_processes(pid_vec *ids);

#endif
