#include "sampler/perf/errors.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "procfs/permission.h"
#include "procfs/system.h"
#include "procfs/task.h"

static void explain_permission(int cause, struct error *error)
{
    long level = 0;

    procfs_read_setting("kernel/perf_event_paranoid", &level);
    if (level > 2 && geteuid() != 0)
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
    else if (procfs_has_seccomp_filter(getpid()))
        error_format(error,
                     "a seccomp filter refuses perf events (%s); allow perf_event_open in it (in a "
                     "container: --cap-add PERFMON)",
                     strerror(cause));
    else
        error_format(error, "the kernel refuses perf events (%s); %s", strerror(cause),
                     geteuid() == 0
                         ? "grant CAP_PERFMON, and check the SELinux or AppArmor policy"
                         : "run dprof with sudo, or check the SELinux or AppArmor policy");
}

void perf_explain_error(int cause, pid_t pid, struct error *error)
{
    if (cause == EACCES || cause == EPERM) {
        if (!permission_explain_ownership(pid, error))
            explain_permission(cause, error);
    } else if (cause == ENOSYS) {
        error_format(error, "perf events are missing (%s); %s", strerror(cause),
                     procfs_has_seccomp_filter(getpid())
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

void perf_explain_locked_memory(struct error *error)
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
