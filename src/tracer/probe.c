#include "tracer/probe.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

#include "procfs/permission.h"
#include "tracer/server/protocol.h"

/* A request about a thread that isn't traced fails with ESRCH, unless a filter refuses ptrace.
 * Reading memory takes the permission to trace, which is checked before the address. */
int tracer_probe(pid_t tid)
{
    struct task_status status;
    char byte;

    if (ptrace(PTRACE_CONT, tid, NULL, NULL) != 0 && errno != ESRCH)
        return errno;
    if (process_vm_readv(tid, &(struct iovec){&byte, 1}, 1, &(struct iovec){NULL, 1}, 1, 0) < 0 &&
        errno != EFAULT)
        return errno;
    if (!procfs_read_status(tid, &status))
        return ESRCH;
    return status.tracer ? EPERM : 0;
}

bool tracer_is_finishing(pid_t tid)
{
    struct task_status status;
    struct task_stat holder;

    return procfs_read_status(tid, &status) && status.tracer &&
           procfs_read_stat(status.tracer, status.tracer, &holder) &&
           !strcmp(holder.name, TRACER_NAME);
}

void tracer_explain_error(int cause, pid_t pid, pid_t tid, struct error *error)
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
    } else if (!permission_explain_ownership(pid, error) && !permission_explain_yama(pid, error)) {
        bool is_filtered = procfs_has_seccomp_filter(getpid());

        error_format(error, "%s refuses ptrace (%s); %s",
                     is_filtered ? "a seccomp filter" : "the kernel", strerror(cause),
                     is_filtered || geteuid() == 0
                         ? "allow it (in a container: --cap-add SYS_PTRACE)"
                         : "run dprof with sudo");
    }
}
