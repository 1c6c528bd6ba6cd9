#include "procfs/permission.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "procfs/system.h"
#include "procfs/task.h"
#include "tracer/tracer.h"

static bool is_root(void)
{
    return geteuid() == 0;
}

static bool has_seccomp_filter(void)
{
    struct task_status status;

    return procfs_read_status(getpid(), &status) && status.has_seccomp_filter;
}

bool permission_check_process(pid_t pid, bool has_live_threads, struct error *error)
{
    struct task_status status;
    struct task_stat stat;

    if (!procfs_read_status(pid, &status) || !procfs_read_stat(pid, pid, &stat))
        return error_set(
            error, "there is no process %d; find the right PID with `ps ax` or `pgrep NAME`", pid);
    if (status.pid != pid)
        return error_set(
            error, "%d is a thread of process %d; use `-p %d`, and `--thread %d` to see it alone",
            pid, status.pid, status.pid, pid);
    if (pid == getpid())
        return error_set(error, "process %d is this dprof; profile it from a second one", pid);
    if (stat.is_kernel_thread)
        return error_set(
            error, "%d (%s) is a kernel thread, and dprof profiles user processes; try `perf top`",
            pid, stat.name);
    if (!has_live_threads)
        return error_set(error,
                         "process %d (%s) has exited, and is a zombie until process %d reaps it; "
                         "profile a running process",
                         pid, stat.name, stat.parent);
    return true;
}

/* The reasons that perf events and ptrace share. */
static bool explain_ownership(pid_t pid, struct error *error)
{
    struct task_status status;
    struct stat files;
    char path[40];

    if (!pid || !procfs_read_status(pid, &status))
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(status.users); i++) {
        if (status.users[i] == getuid())
            continue;

        const struct passwd *owner = getpwuid(status.users[i]);
        char number[16];

        snprintf(number, sizeof number, "%u", status.users[i]);
        error_format(
            error, "process %d belongs to user %s; %s", pid, owner ? owner->pw_name : number,
            is_root() ? "root needs CAP_SYS_PTRACE for it (in a container: --cap-add SYS_PTRACE)"
                      : "run dprof as that user, or with sudo");
        return true;
    }
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    if (is_root() || stat(path, &files) != 0 || files.st_uid == getuid())
        return false;
    error_format(
        error,
        "process %d is not dumpable: it changed its user, or asked not to be; run dprof with sudo",
        pid);
    return true;
}

static void explain_perf_permission(int cause, struct error *error)
{
    long level = 0;

    procfs_read_setting("kernel/perf_event_paranoid", &level);
    if (level > 2 && !is_root())
        error_format(
            error,
            "kernel.perf_event_paranoid is %ld, which refuses perf events to ordinary users; "
            "run dprof with sudo, or `sudo sysctl kernel.perf_event_paranoid=2`",
            level);
    else if (level > 2)
        error_format(
            error,
            "kernel.perf_event_paranoid is %ld, and root has no CAP_PERFMON here; grant it "
            "(in a container: --cap-add PERFMON)",
            level);
    else if (has_seccomp_filter())
        error_format(error,
                     "a seccomp filter refuses perf events (%s); allow perf_event_open in it (in a "
                     "container: --cap-add PERFMON)",
                     strerror(cause));
    else
        error_format(error, "the kernel refuses perf events (%s); %s", strerror(cause),
                     is_root() ? "grant CAP_PERFMON, and check the SELinux or AppArmor policy"
                               : "run dprof with sudo, or check the SELinux or AppArmor policy");
}

void permission_explain_perf(int cause, pid_t pid, struct error *error)
{
    if (cause == EACCES || cause == EPERM) {
        if (!explain_ownership(pid, error))
            explain_perf_permission(cause, error);
    } else if (cause == ENOSYS) {
        error_format(error, "perf events are missing (%s); %s", strerror(cause),
                     has_seccomp_filter()
                         ? "allow perf_event_open in the seccomp filter, if the kernel has it"
                         : "they need a kernel with CONFIG_PERF_EVENTS");
    } else if (cause == ENOENT || cause == ENODEV || cause == EOPNOTSUPP || cause == EINVAL) {
        error_format(
            error,
            "this kernel has no cpu-clock perf event that copies stacks (%s); that needs Linux "
            "4.1 or later, outside sandboxes such as gVisor",
            strerror(cause));
    } else if (cause == EMFILE || cause == ENFILE) {
        error_format(error,
                     "there are too few file descriptors for perf events; raise `ulimit -n`");
    } else if (cause == ESRCH) {
        error_format(error, "process %d exited before sampling began", pid);
    } else {
        error_format(error, "perf events failed: %s; try `--backend ptrace`", strerror(cause));
    }
}

static bool explain_yama(pid_t pid, struct error *error)
{
    long scope = 0;

    if (!procfs_read_setting("kernel/yama/ptrace_scope", &scope) || scope <= 0)
        return false;
    if (scope >= 3)
        error_format(
            error,
            "kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot; use perf events");
    else if (is_root())
        error_format(
            error, "kernel.yama.ptrace_scope is %ld, and root has no CAP_SYS_PTRACE here; grant it",
            scope);
    else
        error_format(error,
                     "kernel.yama.ptrace_scope is %ld, which refuses ptrace on process %d; run "
                     "dprof with sudo%s",
                     scope, pid,
                     scope == 1 ? ", or start the program with `dprof top -- COMMAND`" : "");
    return true;
}

void permission_explain_ptrace(int cause, pid_t pid, pid_t tid, struct error *error)
{
    struct task_status status;
    struct task_stat tracer = {0};

    if (cause == ESRCH || !procfs_read_status(tid, &status)) {
        error_format(error, "process %d exited before sampling began", pid);
    } else if (tracer_is_finishing(tid)) {
        error_format(error,
                     "process %d is traced by " TRACER_NAME
                     " (%d) of another dprof, until the system call that thread %d is in has ended",
                     pid, status.tracer, tid);
    } else if (status.tracer) {
        procfs_read_stat(status.tracer, status.tracer, &tracer);
        error_format(error,
                     "process %d is already traced by %d (%s), and ptrace allows one tracer; "
                     "detach that first",
                     pid, status.tracer, tracer.name);
    } else if (!explain_ownership(pid, error) && !explain_yama(pid, error)) {
        error_format(error, "%s refuses ptrace (%s); %s",
                     has_seccomp_filter() ? "a seccomp filter" : "the kernel", strerror(cause),
                     has_seccomp_filter() || is_root()
                         ? "allow it (in a container: --cap-add SYS_PTRACE)"
                         : "run dprof with sudo");
    }
}

void permission_explain_memory(pid_t pid, struct error *error)
{
    if (!explain_ownership(pid, error) && !explain_yama(pid, error))
        error_format(error, "the kernel refuses to show the memory of process %d; %s", pid,
                     is_root() ? "grant CAP_SYS_PTRACE (in a container: --cap-add SYS_PTRACE)"
                               : "run dprof with sudo");
}

void permission_explain_locked_memory(struct error *error)
{
    struct rlimit limit = {0};
    long allowance_kib = 0;

    getrlimit(RLIMIT_MEMLOCK, &limit);
    procfs_read_setting("kernel/perf_event_mlock_kb", &allowance_kib);
    error_format(
        error,
        "there is too little locked memory for perf's buffers (`ulimit -l` is %llu KiB, and "
        "kernel.perf_event_mlock_kb, %ld, is shared with other profilers); raise `ulimit -l`",
        (unsigned long long)limit.rlim_cur / 1024, allowance_kib);
}
