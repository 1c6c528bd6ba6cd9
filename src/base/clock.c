#include "base/clock.h"

#include <errno.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

uint64_t clock_from_timespec(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_S + (uint64_t)time.tv_nsec;
}

struct timespec clock_to_timespec(uint64_t time_ns)
{
    return (struct timespec){.tv_sec = (time_t)(time_ns / NS_PER_S),
                             .tv_nsec = (long)(time_ns % NS_PER_S)};
}

uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec time = {0};

    clock_gettime(clock, &time);
    return clock_from_timespec(time);
}

uint64_t clock_now_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

int clock_poll_until(struct pollfd *fds, nfds_t count, uint64_t deadline_ns)
{
    for (;;) {
        uint64_t now_ns = clock_now_ns();
        struct timespec left = clock_to_timespec(deadline_ns > now_ns ? deadline_ns - now_ns : 0);
        int ready = ppoll(fds, count, &left, NULL);

        if (ready >= 0 || errno != EINTR)
            return ready < 0 ? 0 : ready;
    }
}

/* Since Linux 6.12 a thread may choose its time slice, and a short one preempts longer ones. Its
 * share of the CPU stays the same. The layout is that of sched_setattr(2). */
void clock_wake_promptly(void)
{
    struct {
        uint32_t size_bytes, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } settings = {0};

    prctl(PR_SET_TIMERSLACK, 1);
    if (syscall(SYS_sched_getattr, 0, &settings, sizeof settings, 0) != 0 ||
        settings.policy != SCHED_OTHER)
        return;
    settings.slice_ns = 100 * NS_PER_US;
    syscall(SYS_sched_setattr, 0, &settings, 0);
}
