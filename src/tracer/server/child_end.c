#include "tracer/server/child_end.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

static uint64_t to_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_usec * NS_PER_US;
}

/* libc's waitid lacks the last argument, and wait4 can't leave the child unreaped. */
bool child_end_wait(pid_t pid, int options, struct child_end *end)
{
    struct rusage usage = {0};

    *end = (struct child_end){0};
    if (TEMP_FAILURE_RETRY(syscall(SYS_waitid, P_PID, pid, &end->info, options, &usage)) != 0)
        return false;
    end->cpu_ns = to_ns(usage.ru_utime) + to_ns(usage.ru_stime);
    return true;
}
