#include "sampler/ptrace_stop.h"

#include <errno.h>
#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

struct probe {
    pid_t tid;
    int cause;
};

static void *seize_and_exit(void *argument)
{
    struct probe *probe = argument;

    probe->cause = ptrace(PTRACE_SEIZE, probe->tid, NULL, NULL) == 0 ? 0 : errno;
    return NULL;
}

/* Detaching needs a stop, but a tracer's exit doesn't. */
int ptrace_stop_probe(pid_t tid)
{
    struct probe probe = {.tid = tid};
    pthread_t thread;
    int cause = pthread_create(&thread, NULL, seize_and_exit, &probe);

    if (cause)
        return cause;
    pthread_join(thread, NULL);
    return probe.cause;
}

int ptrace_stop_interrupt(pid_t tid)
{
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0)
        return errno;
    /* If this fails the thread is exiting, and that gets reported in its place. */
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    return 0;
}

struct stop ptrace_stop_next(pid_t own_child)
{
    const int options = WEXITED | WSTOPPED | WNOHANG | __WALL | __WNOTHREAD;
    siginfo_t report = {0};

    /* Collecting a stop would clear its signal, which would then be lost if dprof were killed. */
    if (waitid(P_ALL, 0, &report, options | WNOWAIT) != 0 || !report.si_pid)
        return (struct stop){.kind = STOP_NONE};

    struct stop stop = {.kind = STOP_STOPPED, .tid = report.si_pid};

    if (report.si_code != CLD_TRAPPED && report.si_code != CLD_STOPPED) {
        stop.kind = STOP_EXITED;
        if (stop.tid != own_child)
            waitid(P_PID, (id_t)stop.tid, &report, options);
    } else if (report.si_status >> 8 == PTRACE_EVENT_STOP) {
        stop.is_job_control = (report.si_status & 0xff) != SIGTRAP;
    } else {
        stop.signal = report.si_status;
    }
    return stop;
}

void ptrace_stop_release(struct stop stop)
{
    ptrace(PTRACE_DETACH, stop.tid, NULL, (long)stop.signal);
}
