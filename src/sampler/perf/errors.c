#include "sampler/perf/errors.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "procfs/permission.h"
#include "procfs/system.h"
#include "procfs/task.h"

static bool explain_permission(int cause, struct error *error)
{
    long level = 0;

    procfs_read_setting("kernel/perf_event_paranoid", &level);
    if (level > 2 && geteuid() != 0)
        return error_set(
            error,
            "kernel.perf_event_paranoid is %ld, which refuses perf events to ordinary users; "
            "run dprof with sudo, or `sudo sysctl kernel.perf_event_paranoid=2`",
            level);
    if (level > 2)
        return error_set(error,
                         "kernel.perf_event_paranoid is %ld, and root has no CAP_PERFMON here; "
                         "grant it (in a container: --cap-add PERFMON)",
                         level);
    if (procfs_has_seccomp_filter(getpid()))
        return error_set(error,
                         "a seccomp filter refuses perf events (%s); allow perf_event_open in it "
                         "(in a container: --cap-add PERFMON)",
                         strerror(cause));
    return error_set(error, "the kernel refuses perf events (%s); %s", strerror(cause),
                     geteuid() == 0
                         ? "grant CAP_PERFMON, and check the SELinux or AppArmor policy"
                         : "run dprof with sudo, or check the SELinux or AppArmor policy");
}

bool perf_explain_error(int cause, pid_t pid, struct error *error)
{
    if (cause == EACCES || cause == EPERM)
        return !permission_explain_ownership(pid, error) && explain_permission(cause, error);
    if (cause == ENOSYS)
        return error_set(error, "perf events are missing (%s); %s", strerror(cause),
                         procfs_has_seccomp_filter(getpid())
                             ? "allow perf_event_open in the seccomp filter, if the kernel has it"
                             : "they need a kernel with CONFIG_PERF_EVENTS");
    if (cause == ENOENT || cause == ENODEV || cause == EOPNOTSUPP || cause == EINVAL)
        return error_set(error,
                         "this kernel has no cpu-clock perf event that copies stacks (%s); that "
                         "needs Linux 4.1 or later, outside sandboxes such as gVisor",
                         strerror(cause));
    if (cause == EMFILE || cause == ENFILE)
        return error_set(error,
                         "there are too few file descriptors for perf events; raise `ulimit -n`");
    if (cause == ESRCH)
        return error_set(error, "process %d exited before sampling began", pid);
    return error_set(error, "perf events failed: %s; try `--backend ptrace`", strerror(cause));
}

bool perf_explain_locked_memory(struct error *error)
{
    struct rlimit limit = {0};
    long allowance_kib = 0;

    getrlimit(RLIMIT_MEMLOCK, &limit);
    procfs_read_setting("kernel/perf_event_mlock_kb", &allowance_kib);
    return error_set(
        error,
        "there is too little locked memory for perf's buffers (`ulimit -l` is %llu KiB, and "
        "kernel.perf_event_mlock_kb, %ld, is shared with other profilers); raise `ulimit -l`",
        (unsigned long long)limit.rlim_cur / 1024, allowance_kib);
}
