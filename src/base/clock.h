/* Clocks in nanoseconds, and waiting until a time on the monotonic one. */
#ifndef DPROF_BASE_CLOCK_H
#define DPROF_BASE_CLOCK_H

#include <poll.h>
#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

uint64_t clock_read_ns(clockid_t clock);
uint64_t clock_now_ns(void); /* CLOCK_MONOTONIC */
uint64_t clock_from_timespec(struct timespec time);
struct timespec clock_to_timespec(uint64_t time_ns);

/* Asks the scheduler to run the calling thread as soon as it wakes, for short turns, and
 * not to merge its timers with others. Children inherit that. */
void clock_wake_promptly(void);

/* poll(2) with a deadline on the monotonic clock. Returns how many descriptors are ready. */
int clock_poll_until(struct pollfd *fds, nfds_t count, uint64_t deadline_ns);

#endif
