#include "procfs/permission.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "procfs/files.h"
#include "procfs/system.h"
#include "procfs/task.h"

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

bool permission_explain_ownership(pid_t pid, struct error *error)
{
    struct task_status status;
    struct stat files;

    if (!pid || !procfs_read_status(pid, &status))
        return false;
    for (size_t i = 0; i < ARRAY_COUNT(status.users); i++) {
        if (status.users[i] == getuid())
            continue;

        const struct passwd *owner = getpwuid(status.users[i]);
        char number[16];

        snprintf(number, sizeof number, "%u", status.users[i]);
        error_format(error, "process %d belongs to user %s; %s", pid,
                     owner ? owner->pw_name : number,
                     geteuid() == 0
                         ? "root needs CAP_SYS_PTRACE for it (in a container: --cap-add SYS_PTRACE)"
                         : "run dprof as that user, or with sudo");
        return true;
    }
    if (geteuid() == 0 || stat(PROCFS_PATH("%d/status", pid), &files) != 0 ||
        files.st_uid == getuid())
        return false;
    error_format(
        error,
        "process %d is not dumpable: it changed its user, or asked not to be; run dprof with sudo",
        pid);
    return true;
}

bool permission_explain_yama(pid_t pid, struct error *error)
{
    long scope = 0;

    if (!procfs_read_setting("kernel/yama/ptrace_scope", &scope) || scope <= 0)
        return false;
    if (scope >= 3)
        error_format(
            error,
            "kernel.yama.ptrace_scope is 3, which forbids ptrace until a reboot; use perf events");
    else if (geteuid() == 0)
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

void permission_explain_memory(pid_t pid, struct error *error)
{
    if (!permission_explain_ownership(pid, error) && !permission_explain_yama(pid, error))
        error_format(error, "the kernel refuses to show the memory of process %d; %s", pid,
                     geteuid() == 0 ? "grant CAP_SYS_PTRACE (in a container: --cap-add SYS_PTRACE)"
                                    : "run dprof with sudo");
}
