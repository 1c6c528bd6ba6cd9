#include "base/clock.h"

#include <errno.h>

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
